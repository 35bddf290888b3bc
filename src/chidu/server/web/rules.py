"""The pages for online rules and their alerts."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from chidu.analysis.watching import look_at
from chidu.api.topics import A_WEEK
from chidu.models.base import Record, checked
from chidu.models.rule import FIGURES, Rule
from chidu.models.trace import ONLINE_METRICS, TraceFilter
from chidu.report import alert_view
from chidu.report.rule_view import tried_document
from chidu.server.access import needs
from chidu.server.monitoring_api import save_rule, try_on_past_traces
from chidu.server.requests import Stored
from chidu.server.web.rendering import go_to, language_of, render, render_in_place

router = APIRouter()

_TRIED = 20


class RuleForm(Record):
    name: str
    project: str
    metrics: list[str] = Field(default_factory=list)
    percent: float
    text: str = ""
    tag: str = ""
    score: str = ""
    daily_traces: int
    daily_budget: float | Literal[""] = ""
    watch: list[str] = Field(default_factory=list)
    notify: list[str] = Field(default_factory=list)
    action: Literal["save", "try"] = "save"
    stamps: list[str] = Field(default_factory=list)


class Removal(Record):
    name: str
    stamp: str


@router.get("/rules")
def rules(request: Request, store: Stored) -> Response:
    server = request.app.state.settings
    return render(
        request,
        "rules.html",
        rules=store.rules.all(),
        projects=store.activity.app_projects(),
        server=server,
        usual=ONLINE_METRICS,
        watchable=list(dict.fromkeys([*server.metrics, *FIGURES, *store.activity.score_names()[:20]])),
        words=alert_view,
    )


@router.post("/rules")
@needs("administer")
async def add_rule(request: Request, store: Stored, form: RuleForm) -> dict[str, str]:
    listed = {"tags": [form.tag] if form.tag else [], "scores": [form.score] if form.score else []}
    rule = checked(
        Rule,
        filter=checked(TraceFilter, text=form.text or None, **listed),
        sample_rate=form.percent / 100,
        daily_budget=None if form.daily_budget == "" else form.daily_budget,
        name=form.name or "-" * (form.action == "try"),
        **form.model_dump(include={"project", "metrics", "daily_traces", "watch", "notify"}),
    )
    if form.action == "try":
        tried = await try_on_past_traces(request, store, rule, A_WEEK, _TRIED)
        return render_in_place(request, "tried.html", report=tried_document(tried, language_of(request)))
    await asyncio.to_thread(save_rule, request, store, rule, form.stamps)
    return go_to("/rules")


@router.post("/rules/remove")
@needs("administer")
def remove_rule(store: Stored, form: Removal) -> dict[str, str]:
    store.rules.remove(form.name, [form.stamp])
    return go_to("/rules")


@router.get("/alerts")
def alerts(request: Request, store: Stored) -> Response:
    watched = [(rule, look_at(store, rule).figures) for rule, _ in store.rules.all() if rule.watch]
    server = request.app.state.settings
    return render(
        request, "alerts.html", watched=watched, alerts=store.alerts.latest(), server=server, words=alert_view
    )
