"""chidu demo"""

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.cli.output import Status


def demo(*, judging: JudgeOptions, db: options.Db = None, lang: options.Lang = None) -> None:
    """Evaluate a small built-in RAG bot. Needs no key."""
    from chidu.demo.story import tell
    from chidu.report.locale import choose_language

    if not tell(choose_language(lang), judging.chosen(), db):
        raise typer.Exit(Status.FAILED_SCORES)
