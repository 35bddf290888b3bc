"""Whose fault a failed request is: the moment's, the request's form, the case's, or the account's."""

import re
from typing import Literal

from chidu.judges.llm.exchange import RequestError

Trouble = Literal[
    "unreachable", "timeout", "busy", "rate_limited", "rejected", "moderated", "too_long", "key", "model", "balance"
]

_MODERATED = re.compile(r"data_?inspection|content.?(?:filter|policy|management|exists.risk)|moderation|flagged")
_TOO_LONG = re.compile(
    r"context.(?:length|size|window)|input length|(?:prompt|input|messages?|string)\b.{0,30}too.long"
    r"|maximum model length|request too large"
)
_BALANCE = re.compile(
    r"arrearage|freetieronly|billoverdue|insufficient.balance|credit balance|billing_\w|余额不足|欠费"
)
_QUOTA = re.compile(r"insufficient_quota|allocationquota")
_FROM_DASHSCOPE = re.compile(r"dashscope|aliyun|alibabacloud|allocat\w+.?quota")
_NO_MODEL = re.compile(r"model_not_found|(?:invalid|unknown) model|model\b.{0,80}not (?:exist|found)|模型不存在")
_BAD_KEY = re.compile(r"invalid.?api.?key|api key not valid")


def trouble_of(error: RequestError, endpoint: str) -> Trouble:
    """`endpoint` is any text that tells the provider: its name and address."""
    status, said = error.status, f"{error.code} {error.message}".lower()
    if status is None:
        return "timeout" if error.code == "timeout" else "unreachable"
    if status == 402 or _BALANCE.search(said):
        return "balance"
    if _QUOTA.search(said):
        # OpenAI means the account by this; DashScope means tokens a minute, unless it speaks of the free quota.
        by_the_minute = _FROM_DASHSCOPE.search(f"{endpoint} {said}") and not re.search("free|免费", said)
        return "rate_limited" if by_the_minute else "balance"
    if _MODERATED.search(said):
        return "moderated"
    if status == 413 or _TOO_LONG.search(said):
        return "too_long"
    if status == 429:
        return "rate_limited"
    if status in (404, 405) or 300 <= status < 400 or _NO_MODEL.search(said):
        return "model"
    if status in (401, 403, 407) or _BAD_KEY.search(said):
        return "key"
    return "busy" if status in (408, 409, 425) or (status >= 500 and status != 501) else "rejected"
