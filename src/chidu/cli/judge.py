"""chidu judge check | calibrate | prompts"""

from pathlib import Path
from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.calibrate import calibrate
from chidu.cli.command import command
from chidu.cli.judge_options import JudgeOptions
from chidu.cli.output import Status, print_document, print_json
from chidu.core.errors import ChiduError

app = typer.Typer(help="Try a judge, check it against people, and change its prompts.", no_args_is_help=True)
app.command("calibrate")(command(calibrate))


@app.command("check")
@command
def check(*, judging: JudgeOptions, lang: options.Lang = None, as_json: options.AsJson = False) -> None:
    """Put a few known cases to a judge, and show what its endpoint accepts.

    Exits with 0 if all were right, 1 if some were wrong, 2 if it cannot be used, 3 if some got no usable reply.
    """
    from chidu.core.loops import blocking
    from chidu.judges.checkup import examine
    from chidu.judges.choice import choose_judge
    from chidu.report.checkup_view import checkup_document, describe_checkup
    from chidu.report.locale import choose_language

    language = choose_language(lang)
    checkup = blocking(examine)(choose_judge(judging.chosen()))
    print_json(describe_checkup(checkup, language)) if as_json else print_document(checkup_document(checkup, language))
    outcomes = {result.outcome for result in checkup.results}
    raise typer.Exit(Status.FAILED_SCORES if "failed" in outcomes else Status.FELL_SHORT if "wrong" in outcomes else 0)


@app.command("prompts")
def prompts(folder: Annotated[Path, typer.Argument(metavar="FOLDER")]) -> None:
    """Write the built-in prompts to a folder, to edit and pass as --judge-prompts. Files already there are kept."""
    from chidu.judges.llm.prompting import NAMES, built_in
    from chidu.report.presentable import write_text

    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in NAMES:
            if not (kept := (folder / name).exists()):
                write_text(folder / name, built_in(name))
            print(f"{'kept ' if kept else 'wrote'} {folder / name}")
    except OSError as error:
        raise ChiduError(f"Cannot write to {folder}: {error.strerror}.") from None
