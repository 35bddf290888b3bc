"""chidu push"""

from typing import Annotated

import typer

from chidu.cli import options


def push(
    run: options.Name,
    server: Annotated[str | None, typer.Option(metavar="URL", help="[default: CHIDU_SERVER]")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Its name on the server.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Discard an unlabelled run of that name.")] = False,
    db: options.Db = None,
) -> None:
    """Send a finished run and its traces to a chidu server, with the editor's key in CHIDU_API_KEY."""
    from chidu.api.pushing import push

    print(push(run, server, name, replace, db))
