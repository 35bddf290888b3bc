"""chidu judge check | prompts | calibrate | align | export"""

from pathlib import Path
from typing import Annotated

import typer

from chidu.cli.align import align, export
from chidu.cli.calibrate import calibrate
from chidu.cli.command import AsJson, command
from chidu.cli.output import Status, print_document, print_json
from chidu.config import JudgeConfig
from chidu.errors import ChiduError, os_reason
from chidu.i18n import Phrase

app = typer.Typer(help="Try a judge, check it against people, and teach it.", no_args_is_help=True)


@app.command("check")
@command
def check(config: JudgeConfig, as_json: AsJson = False) -> None:
    """Put a few known cases to a judge, and show what its endpoint accepts.

    Exits with 0 if all were right, 1 if some were wrong, 2 if it cannot be used, 3 if some got no usable reply.
    """
    from chidu.judges.check import check_judge
    from chidu.judges.factory import create_judge
    from chidu.report.judge_view import checkup_document, describe_checkup
    from chidu.utils.threads import blocking

    language = config.language
    checkup = blocking(check_judge)(create_judge(config))
    print_json(describe_checkup(checkup, language)) if as_json else print_document(checkup_document(checkup, language))
    outcomes = {result.outcome for result in checkup.results}
    raise typer.Exit(Status.FAILED_SCORES if "failed" in outcomes else Status.FELL_SHORT if "wrong" in outcomes else 0)


@app.command("prompts")
def prompts(folder: Annotated[Path, typer.Argument(metavar="FOLDER")]) -> None:
    """Write the built-in prompts to a folder, to edit and pass as --judge-prompts. Files already there are kept."""
    from chidu.judges.llm.prompting import NAMES, built_in
    from chidu.report.output import write_text

    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in NAMES:
            if not (kept := (folder / name).exists()):
                write_text(folder / name, built_in(name))
            print(f"{'kept ' if kept else 'wrote'} {folder / name}")
    except OSError as error:
        raise ChiduError(
            Phrase(f"Cannot write to {folder}: {error.strerror}.", f"无法写入 {folder}：{os_reason(error).zh}。")
        ) from None


app.command("calibrate")(command(calibrate))
app.command("align")(command(align))
app.command("export")(command(export))
