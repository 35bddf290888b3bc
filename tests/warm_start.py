"""Runs the real command in a fork of a process that has done its imports, which take most of a short command's time.

`warm_start.py SOCKET` waits. `warm_start.py SOCKET -- ARGUMENTS` then behaves as `python -m chidu ARGUMENTS` would:
the fork gets its streams, folder, environment and signals, and it gets the fork's exit status. Arguments that start
with `pytest` run that instead, for the tests of the plugin.
"""

import marshal
import os
import signal
import socket
import sys

IMPORTED = (
    *("chidu.cli", "chidu.api.evaluation", "chidu.server.serving", "chidu.store.on_postgres"),
    *("chidu.api.comparing", "chidu.judges.keyless", "chidu.judges.llm.judge", "chidu.report.terminal"),
    *("aiohttp", "alembic.command", "alembic.config", "chardet", "cn2an", "jinja2.ext", "scipy.special", "xlsxwriter"),
    *("anyio._backends._asyncio", "sqlalchemy.dialects.postgresql.psycopg", "uvicorn.protocols.http.auto", "uvloop"),
    "pytest",
)


def ask(address, arguments):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rwb") as channel:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        marshal.dump((arguments, os.getcwd(), dict(os.environ)), channel)  # noqa: PTH109 - pathlib is slow to import
        channel.flush()
        pid = int(channel.readline())
        for forwarded in (signal.SIGINT, signal.SIGTERM):
            signal.signal(forwarded, lambda number, _: os.kill(pid, number))
        return int(channel.read() or 128)


def compile_templates():
    import contextlib

    import jinja2

    from chidu.server.web.rendering import _templates

    for templates in map(_templates, ("en", "zh")):
        for name in templates.list_templates(["html"]):
            with contextlib.suppress(jinja2.TemplateError):  # Only the tests of that page should fail.
                templates.get_template(name)


def wait(address):
    """Returns only in a fork. Ends when its standard input does."""
    import gc
    import importlib
    import select

    gc.disable()
    for name in IMPORTED:
        importlib.import_module(name)
    compile_templates()
    gc.freeze(), gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        print("ready", flush=True)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            connection = listener.accept()[0]
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return connection
            connection.close()
    sys.exit()


def run(connection):
    import atexit
    import runpy
    import threading
    from pathlib import Path

    import pytest

    from chidu.cli import main

    for target, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(stream, target), os.close(stream)
    with connection.makefile("rb") as channel:
        arguments, folder, environment = marshal.load(channel)
    os.chdir(folder), os.environ.clear(), os.environ.update(environment)
    sys.argv, sys.path[0] = ["chidu", *arguments], folder
    for entry in filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)):
        if (start_up := Path(entry, "sitecustomize.py")).is_file():
            runpy.run_path(str(start_up))
    caller = connection.detach()  # So that it closes only with the process.
    threading.Thread(target=lambda: os.read(caller, 1) or os.kill(os.getpid(), signal.SIGKILL), daemon=True).start()
    os.write(caller, b"%d\n" % os.getpid())
    try:
        sys.exit(int(pytest.main(arguments[1:]))) if arguments[:1] == ["pytest"] else main()
    except SystemExit as end:
        os.write(caller, b"%d" % end.code)
        # As Python ends, but without freeing each imported object, for which a fork has to copy all its memory.
        threading._shutdown(), atexit._run_exitfuncs(), sys.stdout.flush(), sys.stderr.flush()
        os._exit(end.code)


if __name__ == "__main__":
    sys.exit(ask(sys.argv[1], sys.argv[3:])) if sys.argv[2:] else run(wait(sys.argv[1]))
