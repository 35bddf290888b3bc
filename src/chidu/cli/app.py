"""The commands, and how the process ends."""

import gc
import os
import sys
import threading
import traceback
from typing import Annotated

import typer

from chidu.cli import dataset, housekeeping, judge, rule, runs, server, trace
from chidu.cli.command import command
from chidu.cli.output import Status, prepare_standard_streams, print_error, print_note
from chidu.cli.usage_errors import TranslatingGroup
from chidu.errors import ChiduError

_EXIT_TIMEOUT_SECONDS = 5
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Imports make many objects that stay, and batches many that die together. Looking for cycles among them is wasted."""

app = typer.Typer(
    cls=TranslatingGroup,
    help="chidu (尺度): a yardstick for RAG apps and agents. Start with `chidu demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, keys among them.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("demo")(command(runs.demo, ignoring=("judge",)))  # A paid judge is used only when named.
app.command("run")(command(runs.run))
app.command("sweep")(command(runs.sweep))
app.command("rescore")(command(runs.rescore))
app.command("show")(command(runs.show))
app.command("compare")(command(runs.compare))
app.command("gate")(command(runs.gate))
app.command("export")(command(runs.export))
app.command("list")(command(housekeeping.list_runs))
app.command("rename")(command(housekeeping.rename))
app.command("annotate")(command(housekeeping.annotate))
app.command("archive")(command(housekeeping.archive))
app.command("delete")(command(housekeeping.delete))
app.command("serve")(command(server.serve))
app.command("push")(command(runs.push))
app.add_typer(dataset.app, name="dataset")
app.add_typer(judge.app, name="judge")
app.add_typer(trace.app, name="trace")
app.add_typer(rule.app, name="rule")
app.add_typer(server.user_app, name="user")
app.add_typer(server.key_app, name="key")
app.add_typer(server.db_app, name="db")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"chidu {version('chidu')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    prepare_standard_streams()
    _exit(run_command(sys.argv[1:]))


def run_command(arguments: list[str]) -> int:
    """Run one command in this process, and give its exit status."""
    try:
        app(arguments, prog_name="chidu")
    except ChiduError as error:
        print_error(error, None)
        return Status.BAD_INPUT
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else 0 if end.code is None else Status.INTERNAL_ERROR
    except Exception:  # Python would exit with 1, which says that a gate failed.
        from chidu.utils.secrets import without_secrets

        print_note(f"{without_secrets(traceback.format_exc())}This is a fault in chidu. What was saved is intact.")
        return Status.INTERNAL_ERROR
    return 0


def _exit(status: int) -> None:
    # A call that hangs inside the app's own thread pool would keep Python from ever exiting.
    watchdog = threading.Timer(_EXIT_TIMEOUT_SECONDS, os._exit, [status])
    watchdog.daemon = True
    sys.stdout.flush()
    gc.freeze()  # Python would otherwise look through every imported object once more.
    watchdog.start()
    sys.exit(status)
