"""chidu rule add | list | remove"""

import dataclasses
from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.command import command
from chidu.cli.output import print_document, print_json

app = typer.Typer(help="Have `chidu serve` score traces as they arrive.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("add")
@command
def add_rule(
    name: _Name,
    project: Annotated[str, typer.Option(metavar="NAME")] = "default",
    rule_metrics: Annotated[
        str, typer.Option("--metrics", metavar="A,B", help="Built-in metrics.")
    ] = "faithfulness,answer_relevancy,answer_rate",
    sample_rate: Annotated[float, typer.Option(metavar="SHARE", help="Of the matching traces.")] = 1,
    text: Annotated[str | None, typer.Option("--text", metavar="WORDS", help="Only traces with these.")] = None,
    with_tags: options.TraceTags = None,
    scores: options.ScoreFilters = None,
    error: options.WithError = None,
    daily_traces: Annotated[int, typer.Option(metavar="N", help="The most to score in a UTC day.")] = 1000,
    daily_budget: Annotated[
        float | None, typer.Option(metavar="MONEY", help="The most to spend in one, at the server's prices.")
    ] = None,
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Add a rule, or replace the one of that name. It applies to traces that finish from now on."""
    from chidu.core.trace_query import Rule, TraceFilter
    from chidu.core.validation import checked
    from chidu.online.rule_runner import check_rule
    from chidu.store import Store

    rule = checked(
        Rule,
        name=name,
        project=project,
        filter=checked(TraceFilter, text=text, tags=with_tags or (), scores=scores or (), error=error),
        sample_rate=sample_rate,
        metrics=[metric for metric in map(str.strip, rule_metrics.split(",")) if metric],
        daily_traces=daily_traces,
        daily_budget=daily_budget,
    )
    check_rule(rule)
    with Store(db, create=True) as store:
        store.rules.put(rule)
    list_rules(db, lang)


def list_rules(db: options.Db = None, lang: options.Lang = None, as_json: options.AsJson = False) -> None:
    """List the rules, with what each has done today."""
    from chidu.report.locale import choose_language
    from chidu.report.trace_view import rule_list
    from chidu.store import Store

    rules = []
    if Store.exists(db):
        with Store(db) as store:
            rules = store.rules.all()
    if as_json:
        print_json({"items": [{"rule": rule.model_dump(), **dataclasses.asdict(day)} for rule, day in rules]})
    else:
        print_document(rule_list(rules, choose_language(lang)))


app.command("list")(command(list_rules))


@app.command("remove")
@command
def remove_rule(name: _Name, db: options.Db = None, lang: options.Lang = None) -> None:
    """Remove a rule. The scores that it gave stay."""
    from chidu.store import Store

    with Store(db) as store:
        store.rules.remove(name)
    list_rules(db, lang)
