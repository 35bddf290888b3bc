"""Helpers that several test modules share."""

import contextlib
import io
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

import chidu
from chidu import Claim, Coverage, Grading, Grounding, JudgeError, Statement
from chidu.cli.app import run_command

CHIDU = [sys.executable, "-m", "chidu"]


def chidu_cli(*arguments, expect=0, own_process=False, **options):
    """Run a command, and check its exit status and that it left no traceback.

    It runs in this process, unless it is given `own_process` or any option of `subprocess.run`.
    """
    arguments = list(map(str, arguments))
    if own_process or options:
        done = subprocess.run([*CHIDU, *arguments], capture_output=True, encoding="utf-8", timeout=180, **options)
    else:
        done = in_process(run_command, arguments)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def run_pytest(*arguments, expect=0, own_process=False, **variables):
    """Run another pytest, with chidu's plugin alone, and give all that it printed."""
    ours = {name: it for name, it in os.environ.items() if not name.startswith(("PYTEST_", "GITHUB_"))} | variables
    arguments = ["--disable-plugin-autoload", "--assert=plain", "-p", "chidu", "-rsx", *arguments]
    if own_process or "xdist" in arguments or "--assert=rewrite" in arguments:  # Rewriting happens on import.
        command = [sys.executable, "-m", "pytest", *arguments]
        done = subprocess.run(command, env=ours, capture_output=True, text=True, timeout=180)
    else:
        # These two would reach into the outer pytest's process.
        done = in_process(pytest.main, [*arguments, "-p", "no:faulthandler", "-p", "no:unraisableexception"], ours)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr


def in_process(main, arguments, variables=None, typed=""):
    """Call a program's main function as if it had a process of its own, which would take a second to start."""
    with (
        _captured(1, "stdout") as out,
        _captured(2, "stderr") as errors,
        _as_a_new_process(),
        mock.patch.dict(os.environ, variables or {}, clear=variables is not None),
        mock.patch.object(sys, "stdin", io.StringIO(typed)),
    ):
        status = main(arguments)
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), errors.getvalue())


@contextlib.contextmanager
def _captured(descriptor, name):
    """By its descriptor, which `chidu run` redirects."""
    text, original = io.StringIO(), os.dup(descriptor)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), descriptor)
        try:
            with (
                open(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False) as stream,
                mock.patch.object(sys, name, stream),
            ):
                yield text
        finally:
            os.dup2(original, descriptor), os.close(original)
            file.seek(0), text.write(file.read().decode())


@contextlib.contextmanager
def _as_a_new_process():
    """The test's own modules are imported afresh, and chidu's warnings go to standard error."""

    def own_modules():
        folder = str(Path.cwd())
        files = {name: getattr(it, "__dict__", {}).get("__file__") or "" for name, it in list(sys.modules.items())}
        own = [name for name, file in files.items() if file.startswith(folder) or name == "bot"]
        return {name: module for name in own if (module := sys.modules.pop(name, None))}  # Calls may overlap.

    set_aside, mask = own_modules(), os.umask(0o022)
    with (
        mock.patch.object(sys, "path", sys.path[:]),
        mock.patch.object(sys, "dont_write_bytecode", True),  # A file may be edited twice within a second.
        mock.patch.object(logging.getLogger("chidu"), "propagate", False),
        mock.patch.object(logging.getLogger("chidu"), "handlers", [logging.StreamHandler(sys.stderr)]),
    ):
        try:
            yield
        finally:
            own_modules(), sys.modules.update(set_aside), os.umask(mask)


def chidu_json(*arguments, expect=0, **options):
    return json.loads(chidu_cli(*arguments, "--json", expect=expect, **options).stdout)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")
    return str(path)


def write_rows(path, rows):
    return write(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def numbered_cases(count):
    return [{"id": str(n), "question": f"What is item {n}?", "reference": f"thing{n}"} for n in range(count)]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


class LiteralJudge(chidu.Judge):
    """Decides by substring, so that a test of the arithmetic knows every finding. It counts what it is asked."""

    name, version = "literal", "1"

    def __init__(self, fails_on=None):
        self.asked = Counter()
        self.fails_on = fails_on

    async def open(self):
        self.asked["open"] += 1

    def _count(self, kind, request):
        self.asked[kind] += 1
        if self.fails_on and self.fails_on(kind, request):
            raise JudgeError("bad_reply", "no verdict", raw="Sorry!")

    async def grounding(self, request):
        self._count("grounding", request)
        parts = [] if request.answer == "I don't know." else request.answer.split("; ")
        backed = [any(part in chunk for chunk in request.contexts) for part in parts]
        verdicts = ["supported" if is_backed else "unsupported" for is_backed in backed]
        return Grounding(claims=[Claim(text=p, verdict=v) for p, v in zip(parts, verdicts, strict=True)])

    async def coverage(self, request):
        self._count("coverage", request)
        return Coverage(
            statements=[
                Statement(text=part, chunks=[n for n, chunk in enumerate(request.contexts, 1) if part in chunk])
                for part in request.references[0].split("; ")
            ]
        )

    async def grading(self, request):
        self._count("grading", request)
        answer = request.answer
        return Grading(
            declined=answer == "I don't know.",
            relevance="none" if "weather" in answer else "partial" if "roughly" in answer else "full",
            relevance_reason="read literally",
            correct=any(reference in answer for reference in request.references) if request.references else None,
            reason="compared literally",
        )


def answered_cases(count):
    """Every third answer is wrong and made up. Each case needs all three inquiries."""
    return [
        {
            "id": str(n),
            "question": f"How long is the warranty of model {n}?",
            "reference": f"{n + 10} months",
            "response": f"Model {n} has a warranty of {n + (10 if n % 3 else 500)} months.",
            "contexts": ["Our shop opens at nine.", f"Model {n} has a warranty of {n + 10} months."],
        }
        for n in range(count)
    ]


def values_of(report):
    return {(it.trial.case.id, name): score.value for it in report for name, score in it.scores.items()}


def run_of(name, right, size=20, judge=None, extra=lambda n: {}, **options):
    """A stored run over `size` cases, in which those numbered in `right` are answered correctly."""
    rows = [
        case | {"response": f"It is {case['reference'] if n in right else 'nothing'}."} | extra(n)
        for n, case in enumerate(numbered_cases(size))
    ]
    return chidu.evaluate(rows, name=name, judge=judge or LiteralJudge(), **options)
