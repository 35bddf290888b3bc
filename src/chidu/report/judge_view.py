"""Show what judging and the app cost or would cost, and the result of `chidu judge check`."""

import json
import statistics
from dataclasses import dataclass, field
from typing import Any

from chidu.analysis.summary import Summary
from chidu.i18n import Language, Phrase
from chidu.judges.check import JudgeCheck
from chidu.models.run import Spend
from chidu.report import figures, terminal
from chidu.report.document import Block, Cell, Column, Document, Heading, Table, Text, Tone

_REQUESTS = Phrase("{count:,} request(s)", "{count:,} 次请求")
_TOKENS = Phrase(
    "{about}{input:,} tokens in, {about}{output:,} out", "输入 {about}{input:,} token，输出 {about}{output:,}"
)
_CACHED = Phrase("{count:,} of them from the provider's cache", "其中 {count:,} 命中服务商缓存")
_REUSED = Phrase("{count:,} verdict(s) reused", "复用 {count:,} 条已有评判")
_NO_PRICE = Phrase("cost unknown (no prices given)", "费用未知（未提供单价）")
_JUDGING = Phrase("Judging: {parts}", "评判开销：{parts}")
_EMBEDDINGS = Phrase("Embeddings: {parts}", "向量开销：{parts}")
_TEXTS_REUSED = Phrase("{count:,} text(s) from the cache", "{count:,} 段文本取自缓存")
_APP = Phrase("The app: {parts}", "应用开销：{parts}")
_A_TRIAL, _IN_ALL = Phrase("{what} a trial", "每次 {what}"), Phrase("{total} in all", "共 {total}")
_IN_PART = Phrase(
    "{total} for {known:,} trial(s), and unknown for {unknown:,} more",
    "其中 {known:,} 次共 {total}，另有 {unknown:,} 次费用未知",
)
_NO_APP_PRICE = Phrase("cost unknown (see --app-prices)", "费用未知（见 --app-prices）")
_DRY_RUN = Phrase("Dry run", "费用预估")
_WOULD = Phrase("{calls:,} call(s) to the app · judge {judge}", "调用应用 {calls:,} 次 · 评判器 {judge}")
_ROUGH = Phrase(
    "Tokens are counted roughly, from characters. Retries and a model's thinking come on top.",
    "token 数按字符粗略估算，不含重试和模型的思考过程。",
)

_OUTCOMES: dict[str, tuple[Phrase, Tone]] = {
    "right": (Phrase("right", "正确"), "good"),
    "wrong": (Phrase("wrong", "错误"), "bad"),
    "failed": (Phrase("no reply", "无有效回复"), "warning"),
}
_SCORE = Phrase(
    "{right} of {total} right, with a median of {time} each. These cases are easy: they show that a judge works, "
    "not how well.",
    "{total} 个用例答对 {right} 个，耗时中位数 {time}。这些用例很简单，只能说明评判器可用，不代表它有多准。",
)
_ACCEPTS = Phrase("The endpoint accepts", "接口支持情况")
_FEATURES = {
    "structured_output": Phrase("structured output", "结构化输出"),
    "temperature_0": Phrase("temperature 0", "temperature 0"),
    "reply_limit": Phrase("a limit on the reply", "回复长度上限"),
    "system_message": Phrase("a system message", "system 消息"),
    "without_streaming": Phrase("calls without streaming", "非流式调用"),
    "extra_fields": Phrase("extra fields", "附加字段"),
}
_YES, _NO = Phrase("yes", "是"), Phrase("no", "否")
_LONGEST_DETAIL = 400


def spend_line(spend: Spend, language: Language) -> str:
    """What judging cost, and on a second line what embeddings did."""
    about = "~" if spend.estimated else ""
    parts = [_REQUESTS.say(language, count=spend.requests)]
    if spend.requests:
        tokens = _TOKENS.say(language, about=about, input=spend.input_tokens, output=spend.output_tokens)
        parts.append(tokens + (f" ({_CACHED.say(language, count=spend.cached_tokens)})" if spend.cached_tokens else ""))
        parts.append(_money(spend, language))
    if spend.reused:
        parts.append(_REUSED.say(language, count=spend.reused))
    lines = [_JUDGING.say(language, parts=" · ".join(parts))] if spend.requests or not spend.embeddings else []
    return "\n".join([*lines, *([_embeddings_line(spend.embeddings, language)] if spend.embeddings else [])])


def app_line(summary: Summary, language: Language) -> str:
    """What the app used and cost. Empty if it reported nothing."""
    tokens, cost, parts = summary.app_tokens, summary.app_cost, []
    if tokens and any(tokens):
        parts.append(
            _A_TRIAL.say(
                language, what=_TOKENS.say(language, about="", input=round(tokens[0]), output=round(tokens[1]))
            )
        )
    if cost:
        parts.append(_A_TRIAL.say(language, what=figures.amount(cost.mean, cost.currency)))
        total = figures.amount(cost.total, cost.currency)
        parts.append(
            (_IN_PART if cost.unknown else _IN_ALL).say(language, total=total, known=cost.trials, unknown=cost.unknown)
        )
    elif parts:
        parts.append(_NO_APP_PRICE.say(language))
    return _APP.say(language, parts=" · ".join(parts)) if parts else ""


def _embeddings_line(spend: Spend, language: Language) -> str:
    parts = [_REQUESTS.say(language, count=spend.requests)]
    if spend.requests:
        parts += [
            f"{'~' * spend.estimated}{spend.input_tokens:,} token{'s' * (language == 'en')}",
            _money(spend, language),
        ]
    if spend.reused:
        parts.append(_TEXTS_REUSED.say(language, count=spend.reused))
    return _EMBEDDINGS.say(language, parts=" · ".join(parts))


def _money(spend: Spend, language: Language) -> str:
    return _NO_PRICE.say(language) if spend.money is None else "~" * spend.estimated + figures.money(spend)


def describe_spend(spend: Spend) -> dict[str, Any]:
    embeddings = {"embeddings": describe_spend(spend.embeddings)} if spend.embeddings else {}
    return spend.model_dump(exclude={"notes", "embeddings"}) | embeddings


@dataclass(frozen=True)
class Estimate:
    judge: str
    app_calls: int
    cost: Spend
    """`requests`, `input_tokens`, `output_tokens`, `money` and `currency`; `reused` verdicts are free."""
    _language: Language = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        notes = [note.say(self._language) for note in self.cost.notes]
        head = {"dry_run": True, "judge": self.judge, "app_calls": self.app_calls}
        return head | {"cost": describe_spend(self.cost), "notes": notes}

    def __str__(self) -> str:
        language = self._language
        blocks = [
            Text(_WOULD.say(language, calls=self.app_calls, judge=self.judge)),
            Text(spend_line(self.cost, language)),
        ]
        blocks += [
            Text(note.say(language), "quiet")
            for note in (*self.cost.notes, _ROUGH)
            if self.cost.requests or self.cost.embeddings
        ]
        return terminal.as_text(Document(_DRY_RUN.say(language), language, blocks))


def checkup_document(checkup: JudgeCheck, language: Language) -> Document:
    rows: list[list[Cell]] = []
    for result in checkup.results:
        word, tone = _OUTCOMES[result.outcome]
        detail = "" if result.outcome == "right" else "\n" + figures.shortened(result.detail, _LONGEST_DETAIL)
        rows.append([Text(word.say(language), tone), result.expects.say(language) + detail])
    right = sum(result.outcome == "right" for result in checkup.results)
    time = figures.duration(statistics.median(result.seconds for result in checkup.results))
    blocks: list[Block] = [
        Table([Column(""), Column("", "prose")], rows),
        Text(_SCORE.say(language, right=right, total=len(rows), time=time)),
    ]
    if checkup.accepts and checkup.spend and checkup.spend.requests:
        accepted = [
            [_FEATURES[name].say(language) if name in _FEATURES else name, _in_words(value, language)]
            for name, value in checkup.accepts.items()
            if value != {}
        ]
        blocks += [Heading(_ACCEPTS.say(language)), Table([Column(""), Column("", "prose")], accepted)]
        blocks.append(Text(spend_line(checkup.spend, language), "quiet"))
    return Document(" · ".join(filter(None, [checkup.judge, checkup.endpoint])), language, blocks)


def describe_checkup(checkup: JudgeCheck, language: Language) -> dict[str, Any]:
    return {
        "judge": checkup.judge,
        "endpoint": checkup.endpoint,
        "cases": [
            {"expects": it.expects.say(language), "outcome": it.outcome, "detail": it.detail, "seconds": it.seconds}
            for it in checkup.results
        ],
        "accepts": checkup.accepts,
        "cost": checkup.spend and describe_spend(checkup.spend),
    }


def _in_words(value: object, language: Language) -> str:
    if isinstance(value, bool | None):
        return (_YES if value else _NO).say(language)
    return value if isinstance(value, str) else json.dumps(value)
