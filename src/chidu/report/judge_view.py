"""Show what judging cost or would cost, and the result of `chidu judge check`."""

import json
import statistics
from dataclasses import dataclass, field
from typing import Any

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
    about = "~" if spend.estimated else ""
    parts = [_REQUESTS.say(language, count=spend.requests)]
    if spend.requests:
        tokens = _TOKENS.say(language, about=about, input=spend.input_tokens, output=spend.output_tokens)
        parts.append(tokens + (f" ({_CACHED.say(language, count=spend.cached_tokens)})" if spend.cached_tokens else ""))
        parts.append(_NO_PRICE.say(language) if spend.money is None else about + figures.money(spend))
    if spend.reused:
        parts.append(_REUSED.say(language, count=spend.reused))
    return _JUDGING.say(language, parts=" · ".join(parts))


def describe_spend(spend: Spend) -> dict[str, Any]:
    return spend.model_dump(exclude={"notes"})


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
        blocks += [Text(note.say(language), "quiet") for note in (*self.cost.notes, _ROUGH) if self.cost.requests]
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
