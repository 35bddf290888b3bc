"""chidu demo"""

from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.cli.output import Status


def demo(
    *,
    report: Annotated[str, typer.Option(metavar="FILE", help="Where the comparison is written.")] = "chidu-demo.html",
    judging: JudgeOptions,
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Evaluate a small built-in RAG bot, change it, and compare. Needs no key."""
    from chidu.demo.story import tell
    from chidu.report.locale import choose_language

    if not tell(choose_language(lang), judging.chosen(), db, report):
        raise typer.Exit(Status.FAILED_SCORES)
