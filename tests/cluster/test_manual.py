import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys

from docs.pages import blocks, lines_of
from support import chidu_json, write


def test_the_manuals_commands_run_a_cluster(tmp_path_factory):
    write("cases.csv", "question,reference\nHow long is the warranty?,One year"), write("chidu.toml", 'judge = "rules"')
    write("bot.py", "def answer(question): return 'The warranty lasts 12 months.'")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (example,) = blocks("docs/scaling.md")
    *servers, run = map(shlex.split, lines_of(example.text.replace("8786", str(port))))
    with contextlib.ExitStack() as started:
        for command in servers:
            command = [sys.executable, "-m", *command, "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen(command, cwd=tmp_path_factory.mktemp("dask"), start_new_session=True)
            started.enter_context(process), started.callback(os.killpg, process.pid, signal.SIGKILL)
        assert chidu_json(*run[1:])["metrics"]["correctness"]["mean"] == 1
