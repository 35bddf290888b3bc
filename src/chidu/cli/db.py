"""chidu db copy"""

import contextlib
import os
from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.command import command
from chidu.core.language import Phrase

app = typer.Typer(help="Look after the store.", no_args_is_help=True)

_COPIED = Phrase(
    "Copied {experiments} runs, {dataset_versions} dataset versions, {traces} traces and {users} users to {to}.",
    "已将 {experiments} 次运行、{dataset_versions} 个数据集版本、{traces} 条链路和 {users} 位用户复制到 {to}。",
)


@app.command("copy")
@command
def copy(
    to: Annotated[str, typer.Argument(metavar="TO", help="postgresql://USER@HOST/NAME, or a new file.")],
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Copy the whole store into an empty one: to move to PostgreSQL, or as a backup. It may be in use meanwhile."""
    from chidu.report.locale import choose_language
    from chidu.store import Store
    from chidu.store.copying import copy_store
    from chidu.store.store import database_at

    language = choose_language(lang)
    os.umask(0o077)  # A copy holds password hashes.
    with Store(db) as source, contextlib.closing(database_at(to)) as target:
        print(_COPIED.say(language, to=target.label, **copy_store(source.database, target)))
