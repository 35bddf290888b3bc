"""chidu judge align | export"""

from typing import Annotated

import typer

from chidu.cli.command import AsJson
from chidu.cli.output import Status, print_document, print_json
from chidu.config import AlignConfig, Config
from chidu.i18n import Phrase

_WROTE = Phrase("Wrote {judge} to {file}", "已将 {judge} 写入 {file}")


def align(config: AlignConfig, as_json: AsJson = False) -> None:
    """Teach a judge your labels, notes and glossary, and store it under a name if it is better.

    Exits with 0 if a judge was stored, and with 1 if none was shown to be better.
    """
    from chidu.api import aligning
    from chidu.report.alignment_view import alignment_document, describe_alignment
    from chidu.utils.threads import blocking

    result, language = blocking(aligning.align)(config), config.language
    print_json(describe_alignment(result, language)) if as_json else print_document(
        alignment_document(result, language)
    )
    raise typer.Exit(0 if result.adopted else Status.FELL_SHORT)


def export(
    judge: Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="An aligned judge.")],
    file: Annotated[str, typer.Argument(metavar="FILE.json")],
    config: Config,
) -> None:
    """Write an aligned judge to a file, to commit and pass as --judge."""
    from chidu.api.aligning import export_judge

    print(_WROTE.say(config.language, judge=export_judge(judge, file, config), file=file))
