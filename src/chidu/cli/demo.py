"""chidu demo"""

import typer

from chidu.cli import options
from chidu.cli.run import FAILED_SCORES


def demo(
    judge: options.JudgeName = "local",
    judge_model_dir: options.JudgeModelDir = None,
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Evaluate a small built-in RAG bot. Needs no key."""
    from chidu.demo.story import tell
    from chidu.report.locale import choose_language

    if not tell(choose_language(lang), judge, judge_model_dir, db):
        raise typer.Exit(FAILED_SCORES)
