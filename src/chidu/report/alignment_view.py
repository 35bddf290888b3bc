"""The report of `chidu judge align`: agreement before and after, and whether the judge was adopted."""

import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from chidu.i18n import Language, Phrase
from chidu.judges.aligned.examples import tokens_of
from chidu.judges.aligned.learning import Outcome
from chidu.judges.aligned.record import KINDS, Alignment
from chidu.judges.aligned.validation import errors_in, rates_of
from chidu.models.run import Spend
from chidu.report import figures
from chidu.report.document import Block, Column, Document, Heading, Table, Text
from chidu.stats.agreement import Confusion
from chidu.stats.paired import ALPHA

_TITLE = Phrase("Aligning {judge}", "对齐 {judge}")
_STAGES = {
    "before": Phrase("Before", "对齐前"),
    "with_glossary": Phrase("With the glossary", "加术语表"),
    "after": Phrase("After", "对齐后"),
}
_ROWS = [
    Phrase("Errors", "错误数"),
    Phrase("Agreement", "一致率"),
    Phrase("Passes what people pass", "人工通过的，它也通过"),
    Phrase("Fails what people fail", "人工不通过的，它也不通过"),
]
_HEADING = Phrase("{metric}: {count} label(s)", "{metric}：{count} 条标注")
_HELD_OUT = Phrase(
    "Each of these {count} answers was judged without the labels of its question and group.",
    "评判这 {count} 个回答时，都没有用到同一问题和同一分组的标注。",
)
_BETTER = {
    True: Phrase("Better, beyond chance ({p}).", "有提升，且不是偶然（{p}）。"),
    False: Phrase(
        "Fewer errors, though it takes more labels to rule out chance ({p}).",
        "错误减少了，但还需更多标注才能排除偶然（{p}）。",
    ),
}
_NOT_LEARNED = Phrase("Nothing is kept from these labels. {why}", "没有采用从这些标注学到的内容。{why}")
_DRAW_MORE = Phrase(
    "Label a random sample: chidu judge calibrate RUN --metric {metric} --to labels.xlsx --sample 100",
    "请标注一份随机样本：chidu judge calibrate RUN --metric {metric} --to labels.xlsx --sample 100",
)
_PICKED = Phrase(
    "These labels are no random sample with both of the judge's verdicts, so the figures hold for such answers only.",
    "这些标注不是涵盖评判器两种结论的随机样本，数字只适用于同类回答。",
)
_ONLY_TAUGHT = Phrase(
    "{count} label(s) on answers that people picked were learned from, but are not in the figures.",
    "有 {count} 条标注针对的是人工挑选的回答，只用于学习，未计入这些数字。",
)
_UNJUDGED = Phrase(
    "{count} label(s) are left out, since the judge failed on the answer or found no claim in it.",
    "有 {count} 条标注未使用：评判器未能评判该回答，或没有在其中找到陈述。",
)
_EXAMPLES = Phrase(
    "{count} example(s) add about {tokens} tokens to each of its prompts.",
    "{count} 个示例会给每条提示词增加约 {tokens} 个 token。",
)
_SPENT = Phrase("{count} request(s) to the judge. Cost: {money}", "向评判器发出 {count} 次请求。费用：{money}")
_STORED = Phrase("Stored as {judge}. Use it with --judge {named}", "已保存为 {judge}。用法：--judge {named}")
_WROTE = Phrase("Wrote {file}, which --judge also takes.", "已写入 {file}，--judge 也可以指定这个文件。")
_KEPT = Phrase("On {metric} it keeps what its earlier version learned.", "在 {metric} 上沿用之前版本学到的内容。")
_GLOSSARY = Phrase("Its glossary has {count} line(s).", "术语表共 {count} 行。")
_UNMEASURED = Phrase("Too few labels were there to measure what it changes.", "标注不足，没有测量它的效果。")
_NOT_ADOPTED = Phrase("Not shown to be better, so no judge was stored.", "没有显示出提升，因此没有保存评判器。")
_HARMFUL = Phrase(
    "The glossary led to more errors. Check that each line's terms mean the same, or pass --glossary ''.",
    "术语表使错误增多。请检查每行术语的意思是否相同，或改用 --glossary ''。",
)


@dataclass(frozen=True)
class AlignmentResult:
    base: str
    outcomes: Sequence[Outcome]
    adopted: Alignment | None
    spend: Spend
    file: str | None = None
    glossary_harms: bool = False
    kept: Sequence[str] = ()
    """The metrics on which it goes by its earlier version."""


def alignment_document(result: AlignmentResult, language: Language) -> Document:
    blocks = [block for it in result.outcomes for block in _blocks(it, result.glossary_harms, language)]
    if spent := result.spend.requests:
        blocks.append(Text(_SPENT.say(language, count=spent, money=figures.money(result.spend)), "quiet"))
    if (judge := result.adopted) is None:
        blocks.append(Heading(_NOT_ADOPTED.say(language), "warning"))
        blocks += [Text(_HARMFUL.say(language))] * result.glossary_harms
    else:
        blocks.append(Heading(_STORED.say(language, judge=judge, named=shlex.quote(judge.name)), "good"))
        blocks += [Text(_KEPT.say(language, metric=it)) for it in result.kept]
        if judge.glossary:
            blocks.append(Text(_GLOSSARY.say(language, count=len(judge.glossary))))
            blocks += [Text(_UNMEASURED.say(language), "quiet")] * (not any(it.by_glossary for it in result.outcomes))
        blocks += [Text(_WROTE.say(language, file=result.file))] if result.file else []
    return Document(_TITLE.say(language, judge=result.base), language, blocks)


def describe_alignment(result: AlignmentResult, language: Language) -> dict[str, Any]:
    def of(outcome: Outcome) -> dict[str, Any]:
        stages = {name: _figures(it) for name, it in _stages(outcome).items()}
        return {
            "labels": len(outcome.labels),
            "unjudged": outcome.unjudged,
            "random_sample": outcome.is_a_sample,
            **(dict.fromkeys(_STAGES) | stages),
            "p": outcome.by_labels and outcome.by_labels.p,
            "adopted": bool(result.adopted and not outcome.objection),
            "reason": outcome.objection and outcome.objection.say(language),
        }

    return {
        "judge": result.adopted and str(result.adopted),
        "base": result.base,
        "adopted": result.adopted is not None,
        "file": result.file,
        "glossary_harms": result.glossary_harms,
        "metrics": {it.metric: of(it) for it in result.outcomes},
        "requests": result.spend.requests,
        "money": result.spend.money,
    }


def _stages(outcome: Outcome) -> dict[str, Confusion]:
    glossary, labels = outcome.by_glossary, outcome.by_labels
    stages = {"before": first.before} if (first := glossary or labels) else {}
    return stages | {name: it.after for name, it in (("with_glossary", glossary), ("after", labels)) if it}


def _figures(table: Confusion) -> dict[str, Any]:
    sensitivity, specificity = rates_of(table)
    rates = {"agreement": 1 - errors_in(table) / table.total, "sensitivity": sensitivity, "specificity": specificity}
    return {"errors": errors_in(table), **rates, "confusion": dataclasses.asdict(table)}


def _blocks(outcome: Outcome, glossary_harms: bool, language: Language) -> Iterator[Block]:
    yield Heading(_HEADING.say(language, metric=outcome.metric, count=len(outcome.labels)))
    if stages := _stages(outcome):
        cells = (
            [str(errors_in(it)), *map(figures.percent, (1 - errors_in(it) / it.total, *rates_of(it)))]
            for it in stages.values()
        )
        columns = [Column(""), *(Column(_STAGES[name].say(language), "number") for name in stages)]
        yield Table(columns, [[name.say(language), *row] for name, *row in zip(_ROWS, *cells, strict=True)])
        yield Text(_HELD_OUT.say(language, count=(counted := stages["before"].total)), "quiet")
        if others := len(outcome.labels) - counted:
            yield Text(_ONLY_TAUGHT.say(language, count=others), "quiet")
        if not outcome.is_a_sample:
            yield Text(_PICKED.say(language), "warning")
    if outcome.unjudged:
        yield Text(_UNJUDGED.say(language, count=outcome.unjudged), "warning")
    if outcome.objection:
        yield Text(_NOT_LEARNED.say(language, why=outcome.objection), "warning")
        if not outcome.is_a_sample:
            yield Text(_DRAW_MORE.say(language, metric=outcome.metric))
    elif outcome.by_labels and not glossary_harms:
        yield Text(_BETTER[outcome.by_labels.p < ALPHA].say(language, p=figures.p_clause(outcome.by_labels.p)), "good")
        if examples := outcome.examples:
            yield Text(_EXAMPLES.say(language, count=len(examples), tokens=tokens_of(KINDS[outcome.metric], examples)))
