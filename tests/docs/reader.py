"""Follows a page from top to bottom in the working folder, as its reader would."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml
from docs.pages import blocks, lines_of, without_comment
from support import in_process, write

import chidu
from chidu.cli.app import run_command
from chidu.store import Store
from docs import exemptions

_ORIGIN = re.compile(r"\b[a-z]+://[^\s/\"',]+")
_SERVERS = {"chidu serve": "http://127.0.0.1:4318", "node server.js": "http://127.0.0.1:8000"}
"""Commands that do not end, with the address that the pages give them. Each gets a free port instead."""
_NEEDS_A_SHELL = re.compile(r"[$|&;<>*`~]")
_PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}


class Reader(contextlib.ExitStack):
    """A block's language says what is done with it; see docs/contributing.md."""

    def __init__(self):
        super().__init__()
        self.swaps = {}
        """Text on the page, and what takes its place. A URL that was not put there this way fails the test."""
        self.before = {}
        """How a line of a shell block starts, and what the reader does first, such as what a comment asks for."""
        self.printed = []
        """Each command so far, with its output."""
        self.names = {}
        """The globals that a page's Python blocks share."""
        self._defaults = {}
        """Variables that lead a program's default address to a server that the page has started."""

    def __enter__(self):
        """What the examples import from the folder is forgotten afterwards."""
        here = Path.cwd()
        sys.path.insert(0, str(here))
        self.callback(sys.path.remove, str(here))
        self.callback(lambda: [sys.modules.pop(file.stem, None) for file in here.glob("*.py")])
        return super().__enter__()

    def follow(self, page):
        """Gives the stored runs by name. A run exits with 0 even if its app never answered, so that is checked here."""
        ways = {"sh": self._shell, "python": self._python, "text": self._output, "json": self._json}
        ways |= {"toml": self._settings, "yaml": self._workflow, "nginx": exemptions.nginx, "": exemptions.drawing}
        for number, block in enumerate(found := blocks(page)):
            if block.file:
                write(block.file, self._swapped(block.text))
                assert any(block.file in it.text for it in found[number + 1 :]), f"No example uses {block.file}"
            else:
                assert block.language in ways, f"Nothing runs this {block.language!r} block:\n{block.text}"
                ways[block.language](block.text)
        assert not self.before, f"The page has no line that starts with {list(self.before)}"
        for run in (runs := _stored_runs()).values():
            errors = [it.trial.error for it in run if it.trial.error]
            assert not errors, f"The app failed in {run.name}: {errors[0]}"
            assert run.state in ("finished", "stopped") and any(it.scored for it in run.metrics.values()), (
                f"{run.name}: {run.metrics}"
            )
        return runs

    def output_of(self, start):
        return next(output for command, output in reversed(self.printed) if command.startswith(start))

    def _shell(self, script):
        """Each block is a new shell, in which every line has to succeed."""
        variables = os.environ | self._defaults
        for line in map(without_comment, lines_of(script)):
            if start := _start_of(line, self.before):
                self.before.pop(start)()
            if start := _start_of(line, exemptions.COMMANDS):
                exemptions.COMMANDS[start](line)
            elif start := _start_of(line, _SERVERS):
                self._serve(line, _SERVERS[start], variables)
            elif line.startswith("export "):
                listed = self._run(f"{line}\nenv -0", variables)
                variables = dict(it.split("=", 1) for it in listed.split("\0") if it)
            elif not line.startswith("#"):
                self.printed.append((line, self._run(line, variables)))

    def _run(self, line, variables):
        line, typed = self._swapped(line), "a typed password\n"
        if line.startswith("chidu ") and not _NEEDS_A_SHELL.search(re.sub("'.*?'", "", line)):
            done = in_process(run_command, shlex.split(line)[1:], variables, typed)
        else:
            command = ["bash", "-e", "-o", "pipefail", "-c", line]
            done = subprocess.run(command, env=variables, input=typed, timeout=180, **_PIPES)
        assert done.returncode == 0 and "Traceback" not in done.stderr, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def _serve(self, line, address, variables):
        command = self._swapped(line).removesuffix("&") + " --port 0" * line.startswith("chidu")
        process = subprocess.Popen(["bash", "-c", f"exec {command}"], env=variables | {"PORT": "0"}, **_PIPES)
        self.callback(_stop, process)
        announced = _ORIGIN.search(process.stdout.readline())
        assert announced, f"{line}\n{process.stderr.read()}"
        self.swaps[address] = url = announced[0]
        if line.startswith("chidu"):  # What a proxy would lead to, and where OpenTelemetry sends by default.
            self.swaps["https://chidu.example.com"] = self._defaults["OTEL_EXPORTER_OTLP_ENDPOINT"] = url
            variables.update(self._defaults)

    def _swapped(self, text):
        for written, real in self.swaps.items():
            text = text.replace(written, real)
        ours = {origin for real in self.swaps.values() for origin in _ORIGIN.findall(real)}
        assert set(_ORIGIN.findall(text)) <= ours, f"This names an address that the test did not set up:\n{text}"
        return text

    def _python(self, code):
        exec(compile(self._swapped(code), "example", "exec"), self.names)
        assert chidu.flush()

    def _output(self, text):
        """Part of what the last command printed."""
        command, output = self.printed[-1]
        assert " ".join(text.split()) in " ".join(output.split()), f"{command}\n{output}"

    def _json(self, text):
        """The form of what the last command printed."""
        _assert_same_form(json.loads(text), json.loads(self.printed[-1][1]))

    def _settings(self, text):
        """A chidu.toml that is enough for a run."""
        settings = Path(write("chidu.toml", self._swapped(text)))
        self._shell("chidu run" if "dataset" in tomllib.loads(text) else "chidu run cases.csv")
        settings.unlink()

    def _workflow(self, text):
        """The commands of a GitHub Actions workflow."""
        for job in yaml.safe_load(text)["jobs"].values():
            self._shell("\n".join(step.get("run", "") for step in job["steps"]))


def _start_of(line, starts):
    return next(filter(line.startswith, starts), None)


def _stop(process):
    process.terminate()
    errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors, errors


def _stored_runs():
    with Store(create=True) as store:
        names = [info.name for info in store.runs.all()]
    return {name: chidu.load_report(name) for name in reversed(names)}


def _assert_same_form(shown, real):
    assert type(shown) is type(real), (shown, real)
    if isinstance(shown, dict):
        assert shown.keys() <= real.keys(), f"There is no key {shown.keys() - real.keys()}"
        for key, value in shown.items():
            _assert_same_form(value, real[key])
    elif isinstance(shown, list):
        _assert_same_form(shown[0], real[0])
