"""The topics of what is failing, in words."""

from typing import TYPE_CHECKING

from chidu.i18n import Language, Phrase
from chidu.report import figures
from chidu.report.document import Block, Card, Cell, Document, Text

if TYPE_CHECKING:
    from chidu.analysis.topics import Topic, Topics

_CAUSES = {
    "no_knowledge": Phrase(
        "nothing that was retrieved seems to be about it, so the knowledge base may lack it",
        "检索结果似乎都与问题无关，知识库中可能没有相关内容",
    ),
    "unfaithful": Phrase("the answer is not faithful to what was retrieved", "回答不忠于检索到的内容"),
    "declined": Phrase("the app declined, though the chunks are on the subject", "检索到了相关内容，但应用拒答"),
    "irrelevant": Phrase("the answer misses the question", "答非所问"),
    "error": Phrase("a step failed", "某个步骤出错"),
    "unknown": Phrase("the traces do not show one", "从链路中看不出原因"),
}
TRENDS = {
    "rising": Phrase("rising", "上升"),
    "falling": Phrase("falling", "下降"),
    "unclear": Phrase("no clear trend", "无明显趋势"),
}
CAUSE = Phrase("Likely cause", "可能的原因")
_OF_THOSE_READ = Phrase("{cause} ({count} of {read} read)", "{cause}（抽查 {read} 条中的 {count} 条）")
_SIZE = Phrase("{about}{size:,} traces, {disliked:,} disliked", "{about}{size:,} 条链路，{disliked:,} 条点踩")
_ABOUT = Phrase("about ", "约 ")
_OVERVIEW = Phrase(
    "{failing:,} trace(s) of {project} failed a metric, were declined or disliked, or had an error.",
    "{project} 有 {failing:,} 条链路未通过指标、被拒答、被点踩或出错。",
)
_SAMPLED = Phrase("A random {grouped:,} were grouped.", "已随机抽取 {grouped:,} 条进行归类。")
_OTHERS = Phrase("{others:,} are alone or in smaller topics.", "其中 {others:,} 条未归类或属于更小的主题。")
_ONLY_SCORED = Phrase(
    "A trace can fail a metric only if a rule or the app scored it.", "只有被规则或应用评分过的链路才可能未通过指标。"
)
_TYPICAL, _HOW_MANY = Phrase("Also", "类似问题"), Phrase("Size", "规模")
_TO_ADD = Phrase(
    "To make cases of a topic, add: --add ID --dataset NAME", "要把某个主题转为用例，请加：--add ID --dataset 名称"
)


def overview(topics: "Topics", language: Language) -> str:
    parts = [_OVERVIEW, *[_SAMPLED] * (topics.grouped < topics.failing), *[_OTHERS] * bool(topics.others), _ONLY_SCORED]
    return Phrase(" ", "").say(language).join(it.say(language, **vars(topics)) for it in parts)


def size_of(topic: "Topic", topics: "Topics", language: Language) -> str:
    about = _ABOUT if topics.grouped < topics.failing else ""
    return _SIZE.say(language, about=about, size=topic.size, disliked=topic.disliked)


def cause_of(topic: "Topic", language: Language) -> str:
    if topic.cause == "unknown":
        return _CAUSES[topic.cause].say(language)
    return _OF_THOSE_READ.say(language, cause=_CAUSES[topic.cause], count=topic.cause_count, read=topic.traces_read)


def topic_list(topics: "Topics", language: Language) -> Document:
    blocks: list[Block] = [Text(overview(topics, language))]
    for topic in topics.items:
        first, *rest = (figures.one_line(it, 100) for it in topic.questions)
        said = [
            (_HOW_MANY, size_of(topic, topics, language)),
            (CAUSE, cause_of(topic, language)),
            (_TYPICAL, "\n".join(rest)),
        ]
        fields: list[tuple[str, Cell]] = [(label.say(language), text) for label, text in said if text]
        trend = Text(TRENDS[topic.trend].say(language), "bad" if topic.trend == "rising" else "quiet")
        blocks.append(Card(first, trend, [*fields, ("ID", topic.id)]))
    return Document("", language, blocks + [Text(_TO_ADD.say(language), "quiet")] * bool(topics.items))
