"""The Prometheus endpoint."""

import time
from collections import Counter as Tally

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

from chidu.store import Store

router = APIRouter(include_in_schema=False)

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_HOUR = 3600


class Counters:
    """What this process has done since it started."""

    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        self.spans = Counter("chidu_ingested_spans_total", "Spans that were received and committed.", registry=own)
        self.refused = Counter(
            "chidu_ingest_refusals_total", "Requests that were not stored.", ["status"], registry=own
        )
        self.waiting = Gauge("chidu_ingest_waiting_requests", "Requests that wait to be committed.", registry=own)
        self.judge_failures = Counter(
            "chidu_judge_failures_total", "Failed scores, and batches that stopped.", ["rule", "kind"], registry=own
        )
        self.looked_at = Gauge("chidu_alerts_checked_timestamp_seconds", "The last look for alerts.", registry=own)


@router.get("/metrics")
def metrics(request: Request) -> Response:
    registries = request.app.state.counters.registry, _of_the_store(request.app.state.store)
    return Response(b"".join(map(generate_latest, registries)), media_type=_TEXT_FORMAT)


def _of_the_store(store: Store) -> CollectorRegistry:
    """These are the same on every server that shares the store."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, registry=registry)

    backlog = gauge("chidu_rule_backlog_traces", "Traces that a rule has yet to score.", "rule")
    failing = gauge("chidu_rule_failing", "1 while a rule cannot score.", "rule")
    passed_over = gauge("chidu_rule_over_budget_traces", "Traces left unscored today for a rule's limits.", "rule")
    alerts, open_now = (
        gauge("chidu_open_alerts", "Alerts that have not ended.", "rule"),
        Tally(it.rule for it in store.alerts.open()),
    )
    for rule, day in store.rules.all():
        backlog.labels(rule.name).set(store.rules.backlog(rule))
        failing.labels(rule.name).set(store.rules.failing_since(rule) is not None)
        passed_over.labels(rule.name).set(day.over_budget)
        alerts.labels(rule.name).set(open_now[rule.name])
    gauge("chidu_undelivered_alerts", "Messages that wait to be sent.").set(store.alerts.undelivered())
    mean = gauge("chidu_score_mean", "A score's mean over the last hour's traces.", "project", "name")
    count = gauge("chidu_score_traces", "The scores in that mean.", "project", "name")
    for it in store.activity.score_totals(time.time() - _HOUR):
        mean.labels(it.project, it.name).set(it.mean)
        count.labels(it.project, it.name).set(it.scores)
    return registry
