"""What judging cost, or would cost."""

from dataclasses import dataclass, field
from typing import Any

from chidu.i18n import Language, Phrase
from chidu.models.run import Spend
from chidu.report import figures, terminal
from chidu.report.document import Document, Text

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
