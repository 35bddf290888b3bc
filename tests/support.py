"""Helpers that several test modules share."""

import atexit
import contextlib
import functools
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import chidu
from chidu.core.errors import JudgeError
from chidu.core.findings import Claim, Coverage, Grading, Grounding, Statement

CHIDU = [sys.executable, "-m", "chidu"]


@functools.cache
def warm_chidu():
    """Like CHIDU, but seconds quicker to start."""
    atexit.register((until_exit := contextlib.ExitStack()).close)
    script, address = (
        Path(__file__).with_name("warm_start.py"),
        f"{until_exit.enter_context(tempfile.TemporaryDirectory())}/s",
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    waiting = subprocess.Popen([sys.executable, script, address], **pipes)
    assert until_exit.enter_context(waiting).stdout.readline() == b"ready\n"
    return [sys.executable, "-S", str(script), address, "--"]


def chidu_cli(*arguments, expect=0, **options):
    """Run the real command, and check its exit status and that it left no traceback."""
    command = [*(CHIDU if options.keys() & {"env", "preexec_fn"} else warm_chidu()), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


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


class LiteralJudge:
    """Decides by substring, so that a test of the arithmetic knows every finding. It counts what it is asked."""

    name = fingerprint = "literal"

    def __init__(self, fails_on=None):
        self.asked = Counter()
        self.fails_on = fails_on

    async def open(self):
        self.asked["open"] += 1

    async def close(self):
        pass

    def _count(self, kind, inquiry):
        self.asked[kind] += 1
        if self.fails_on and self.fails_on(kind, inquiry):
            raise JudgeError("bad_reply", "no verdict", raw="Sorry!")

    async def grounding(self, inquiry):
        self._count("grounding", inquiry)
        parts = [] if inquiry.answer == "I don't know." else inquiry.answer.split("; ")
        backed = [any(part in chunk for chunk in inquiry.contexts) for part in parts]
        verdicts = ["supported" if is_backed else "unsupported" for is_backed in backed]
        return Grounding(claims=[Claim(text=p, verdict=v) for p, v in zip(parts, verdicts, strict=True)])

    async def coverage(self, inquiry):
        self._count("coverage", inquiry)
        return Coverage(
            statements=[
                Statement(text=part, chunks=[n for n, chunk in enumerate(inquiry.contexts, 1) if part in chunk])
                for part in inquiry.references[0].split("; ")
            ]
        )

    async def grading(self, inquiry):
        self._count("grading", inquiry)
        answer = inquiry.answer
        return Grading(
            declined=answer == "I don't know.",
            relevance="none" if "weather" in answer else "partial" if "roughly" in answer else "full",
            relevance_reason="read literally",
            correct=any(reference in answer for reference in inquiry.references) if inquiry.references else None,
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
