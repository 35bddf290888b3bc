"""The result of `chidu judge check`."""

import json
import statistics
from typing import Any

from chidu.i18n import Language, Phrase
from chidu.judges.check import JudgeCheck
from chidu.report import figures
from chidu.report.cost_view import describe_spend, spend_line
from chidu.report.document import Block, Cell, Column, Document, Heading, Table, Text, Tone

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
