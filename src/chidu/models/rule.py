"""Online rules, what a server offers them, and the alerts that they raise."""

import difflib
import time
from collections.abc import Sequence
from datetime import tzinfo
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, model_validator

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import InvalidValueError, Record, digest
from chidu.models.trace import DEFAULT_PROJECT, NEVER_SCORED, ONLINE_METRICS, Text, TraceFilter

FIGURES = ("dislikes", "errors", "latency", "cost")
"""What a rule can watch, beside any score."""

_IDLE = Phrase("a rule needs metrics to score, or something to watch", "规则至少要有一个评分指标，或一个监控对象")
_NO_SUCH_METRIC = Phrase(
    "A rule takes the built-in metrics that need no reference, and those that the server was started with "
    "(chidu serve --metrics): {known}. {name!r:.80} is not among them.",
    "在线规则只能使用不需要参考答案的内置指标，以及服务器启动时加载的指标（chidu serve --metrics）：{known}。"
    "其中没有 {name!r:.80}。",
)
_NO_SUCH_FIGURE = Phrase(
    "Nothing named {name!r:.80} can be watched.{guess} A rule watches one of its metrics, a score that traces "
    "already have, or one of: {known}.",
    "没有名为 {name!r:.80} 的监控对象。{guess}规则可以监控它自己的指标、链路上已有的评分，或者：{known}。",
)
_GUESS = Phrase(" Did you mean {name!r}?", "是否想写 {name!r}？")
_NO_SUCH_DESTINATION = Phrase(
    "Alerts go only to destinations that were named when the server started (chidu serve --notify NAME=URL). "
    "It has: {known}.",
    "告警只能发往服务器启动时指定的接收方（chidu serve --notify 名称=URL）。现有：{known}。",
)
_NONE = Phrase("none", "无")
_NOTHING_TO_TELL = Phrase(
    "destinations and a time of silence are for a rule that watches something",
    "接收方和静默时长只适用于设置了监控对象的规则",
)


def _scorable(project: str) -> str:
    if project in NEVER_SCORED:
        raise InvalidValueError(
            Phrase(
                f"the project {project} holds evaluation's own calls, which are never scored online",
                f"项目 {project} 保存的是评估自身的调用，不做在线评分",
            )
        )
    return project


class Rule(Record):
    """Scores a project's finished traces as they arrive, and watches its figures."""

    name: Text = Field(min_length=1, max_length=100)
    project: Annotated[Text, AfterValidator(_scorable)] = DEFAULT_PROJECT
    filter: TraceFilter = Field(default_factory=TraceFilter)
    sample_rate: float = Field(default=1, gt=0, le=1)
    metrics: tuple[Text, ...] = ONLINE_METRICS
    daily_traces: int = Field(default=1000, ge=0, le=10**9)
    daily_budget: float | None = Field(default=None, ge=0)
    """Money, at the prices that the server was given."""
    watch: tuple[Text, ...] = Field(default=(), max_length=20)
    """Names of scores, or `FIGURES`."""
    notify: tuple[Text, ...] = Field(default=(), max_length=20)
    """Names of the server's destinations. None means all."""
    silence_minutes: float | None = Field(default=None, gt=0, le=10**6)
    """How long traffic may stop. By default that follows from the project's own pauses."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.metrics or self.watch):
            raise InvalidValueError(_IDLE)
        if (self.notify or self.silence_minutes) and not self.watch:
            raise InvalidValueError(_NOTHING_TO_TELL)
        return self

    @property
    def stamp(self) -> str:
        """A digest that a form sends back, so that a concurrent edit can be detected."""
        return digest(self.to_json())


class ServerSettings(Record):
    """What the server that last started on a store was given, so that commands agree with it. It has no secret."""

    timezone: str | None = None
    """None is the machine's."""
    metrics: tuple[str, ...] = ONLINE_METRICS
    destinations: tuple[str, ...] = ()

    @property
    def zone(self) -> tzinfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None


def check_rule(rule: Rule, server: ServerSettings, score_names: Sequence[str]) -> None:
    """Raise unless the server has all that the rule names. A rule comes from outside, so it names no code or URL."""
    for name in rule.metrics:
        if name not in server.metrics:
            raise ChiduError(_NO_SUCH_METRIC.fill(name=name, known=", ".join(server.metrics)))
    for name in rule.watch:
        if name not in (known := (*FIGURES, *rule.metrics, *score_names)):
            guess = next((_GUESS.fill(name=it) for it in difflib.get_close_matches(name, known, n=1)), "")
            raise ChiduError(_NO_SUCH_FIGURE.fill(name=name, guess=guess, known=", ".join(FIGURES)))
    # What was typed may be a URL with a token, so it is not shown.
    if not set(rule.notify) <= set(server.destinations):
        raise ChiduError(_NO_SUCH_DESTINATION.fill(known=", ".join(server.destinations) or _NONE))


Trouble = Literal["change", "unscored", "judge", "silence"]
"""A figure has worsened, or it cannot be watched: its scores have stopped, the judge is down, or no traces come."""
Ending = Literal["cleared", "accepted", "dropped"]
"""All is well again, the worse level has lasted so long that it is the new one, or the rule no longer watches it."""


class Change(Record):
    """A figure before and after it worsened. Rates are the shares of conversations that went badly."""

    before: float
    after: float
    conversations: int
    """Those since the change."""
    bound: float | None = None
    """For a figure that is no share, such as latency: beyond this, a trace counts as bad."""
    currency: str | None = None


class Alert(Record):
    """It holds figures and the team's own names, and no customer's text."""

    id: str
    rule: str
    project: str
    filter: TraceFilter = Field(default_factory=TraceFilter)
    trouble: Trouble
    figure: str = ""
    change: Change | None = None
    is_over_limit: bool = False
    """The scores have stopped because of the rule's daily limit."""
    since: float
    """When the trouble began."""
    seen_until: float = 0
    """The start of the newest trace when it was raised or, once it has ended, when it did."""
    opened_at: float = Field(default_factory=time.time)
    ending: Ending | None = None
    ended_at: float | None = None
