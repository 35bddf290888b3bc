"""chidu rule add | try | list | alerts | remove"""

import dataclasses
from typing import Annotated

import typer

from chidu.cli.command import AsJson, command
from chidu.cli.output import print_document, print_json, print_note
from chidu.cli.trace import ScoreFilters, TraceTags, When, WithError
from chidu.config import Config, JudgeConfig
from chidu.i18n import Phrase, first_few

app = typer.Typer(help="Have `chidu serve` score traces as they arrive, and alert you.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(metavar="NAME")]
_Words = Annotated[str | None, typer.Option("--text", metavar="WORDS", help="Only traces with these.")]
_USUAL = "faithfulness,answer_relevancy,answer_rate"
_NO_TRACES_YET = Phrase(
    "No trace is in a project named {name!r} yet. There are: {known}.",
    "还没有任何链路属于项目 {name!r}。现有：{known}。",
)
_NOWHERE = Phrase(
    "Its alerts will show in `chidu rule alerts` and the workbench. To have them sent, start the server with "
    "--notify NAME=URL.",
    "告警会显示在 `chidu rule alerts` 和工作台中。如需发送通知，请用 --notify 名称=URL 启动服务器。",
)


def _names(*written: str) -> list[str]:
    return list(
        dict.fromkeys(name for it in written for name in map(str.strip, it.replace("，", ",").split(",")) if name)
    )


@app.command("add")
@command
def add_rule(
    config: Config,
    name: _Name,
    project: Annotated[str, typer.Option(metavar="NAME")] = "default",
    rule_metrics: Annotated[
        str, typer.Option("--metrics", metavar="A,B", help="Built-in ones or the server's own; none, to only watch.")
    ] = _USUAL,
    sample_rate: Annotated[float, typer.Option(metavar="SHARE", help="Of the matching traces.")] = 1,
    text: _Words = None,
    with_tags: TraceTags = None,
    scores: ScoreFilters = None,
    error: WithError = None,
    daily_traces: Annotated[int, typer.Option(metavar="N", help="The most to score in a day.")] = 1000,
    daily_budget: Annotated[
        float | None, typer.Option(metavar="MONEY", help="The most to spend in one, at the server's prices.")
    ] = None,
    watch: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Alert when these get worse: scores, dislikes, errors, latency or cost."),
    ] = None,
    notify: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One of the server's destinations. [default: all]")
    ] = None,
    silence_minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Alert after so long without a trace. [default: by its pauses]")
    ] = None,
) -> None:
    """Add a rule, or replace the one of that name. It scores the traces that finish from now on."""
    from chidu.models.base import checked
    from chidu.models.rule import Rule, check_rule
    from chidu.models.trace import TraceFilter
    from chidu.store import Store

    rule = checked(
        Rule,
        name=name,
        project=project,
        filter=checked(TraceFilter, text=text, tags=with_tags or (), scores=scores or (), error=error),
        sample_rate=sample_rate,
        metrics=[] if rule_metrics == "none" else _names(rule_metrics),
        daily_traces=daily_traces,
        daily_budget=daily_budget,
        watch=_names(*watch or ()),
        notify=notify or (),
        silence_minutes=silence_minutes,
    )
    with Store(config.db, create=True) as store:
        check_rule(rule, server := store.rules.server_settings(), store.activity.score_names())
        store.rules.put(rule)
        known = store.activity.projects()
    list_rules(config)
    if known and project not in known:
        print_note(_NO_TRACES_YET.say(config.language, name=project, known=first_few(known)))
    if rule.watch and not server.destinations:
        print_note(_NOWHERE.say(config.language))


@app.command("try")
@command
def try_on_past_traces(
    config: JudgeConfig,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A stored rule, which the flags change.")] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    rule_metrics: Annotated[
        str | None, typer.Option("--metrics", metavar="A,B", help="Built-in ones, or FILE.py:NAME for your own.")
    ] = None,
    text: _Words = None,
    with_tags: TraceTags = None,
    scores: ScoreFilters = None,
    error: WithError = None,
    since: When = "7d",
    limit: Annotated[int, typer.Option(metavar="N", help="Score this many of the latest.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Score past traces as a rule would, with this command's judge. Nothing is stored."""
    import asyncio

    from pydantic_core import to_jsonable_python

    from chidu.api.rules import metrics_for_rules, try_rule
    from chidu.api.topics import project_meant
    from chidu.metrics.registry import choose, load_metrics
    from chidu.models.base import checked
    from chidu.models.rule import Rule
    from chidu.models.trace import TraceFilter
    from chidu.report.rule_view import tried_document
    from chidu.store import Store

    loaded = load_metrics(rule_metrics) if rule_metrics else []
    with Store(config.db) as store:
        base = Rule(name="try") if name is None else store.rules.get(name)
        given = {"text": text, "tags": with_tags, "scores": scores, "error": error}
        changes = {
            "project": base.project if name and not project else project_meant(store, project),
            "filter": checked(
                TraceFilter, **dict(base.filter) | {key: it for key, it in given.items() if it is not None}
            ),
            "metrics": [it.name for it in choose(loaded)] if loaded else base.metrics,
        }
        rule = checked(Rule, **dict(base) | changes)
        tried = asyncio.run(try_rule(store, rule, metrics_for_rules(loaded), config, since, limit))
    print_json(to_jsonable_python(tried)) if as_json else print_document(tried_document(tried, config.language))


def list_rules(config: Config, as_json: AsJson = False) -> None:
    """List the rules, with what each has done today and the state of what it watches."""
    from chidu.analysis.watching import look_at
    from chidu.report.rule_view import rule_list
    from chidu.store import Store

    rules, watched = [], {}
    if Store.exists(config.db):
        with Store(config.db) as store:
            rules = store.rules.all()
            watched = {rule.name: look_at(store, rule).figures if rule.watch else [] for rule, _ in rules}
    if as_json:
        states = {name: [vars(it) for it in figures] for name, figures in watched.items()}
        items = [{"rule": it.model_dump(), **dataclasses.asdict(day), "figures": states[it.name]} for it, day in rules]
        print_json({"items": items})
    else:
        print_document(rule_list(rules, watched, config.language))


app.command("list")(command(list_rules))


@app.command("alerts")
@command
def list_alerts(config: Config, as_json: AsJson = False) -> None:
    """List the open alerts and the latest others, with the state of their messages."""
    from chidu.report.alert_view import alert_list
    from chidu.store import Store

    with Store(config.db) as store:
        alerts, zone = store.alerts.latest(), store.rules.server_settings().zone
    if as_json:
        print_json({"items": [{"alert": it.model_dump(), "deliveries": list(map(vars, sent))} for it, sent in alerts]})
    else:
        print_document(alert_list(alerts, config.language, zone))


@app.command("remove")
@command
def remove_rule(config: Config, name: _Name) -> None:
    """Remove a rule. The scores that it gave stay."""
    from chidu.store import Store

    with Store(config.db) as store:
        store.rules.remove(name)
    list_rules(config)
