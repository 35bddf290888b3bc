"""The few examples that are not run: why not, and what is checked instead."""

import re
import shlex
import tomllib

from docs.pages import ROOT, text_of


def _pip_install(line):
    """It needs a registry. Each extra has to exist, and any other package to be one that these tests run with."""
    extras = tomllib.loads(text_of("pyproject.toml"))["project"]["optional-dependencies"]
    pinned = re.findall(r"^(.+)==", text_of("constraints.txt"), re.MULTILINE)
    wanted = shlex.split(line)[2:]
    for requirement in [] if wanted == ["-r", "requirements.txt"] else wanted:
        ours = re.fullmatch(r"\.(?:\[(.+)\])?", requirement)
        assert ours or requirement in pinned, f"{line}: chidu is installed from a clone, never by its bare name"
        assert not ours or set(re.findall(r"\w+", ours[1] or "")) <= extras.keys(), line


def _make(line):
    """It installs, and `make test` would run itself. The targets have to exist."""
    targets = {word for word in line.split()[1:] if "=" not in word}
    assert targets <= set(re.findall(r"^([\w-]+):", text_of("Makefile"), re.MULTILINE)), line


def _script(line):
    """Benchmarks take minutes and need data that is not shipped. The script and its flags have to exist."""
    script = ROOT / line.split()[1]
    assert script.is_file(), line
    assert set(re.findall(r"(?<= )--[a-z][\w-]*", line)) <= {"--help", *flags_of(script)}, line


def _npm_ci(line):
    """It needs a registry. The `node` fixture runs it, once for all tests."""
    assert line == "npm ci"


def nginx(text):
    """It needs nginx, a certificate and port 443. The port and the size have to be the server's."""
    from chidu.config import ServeConfig
    from chidu.server.requests import LARGEST_BODY

    assert f"proxy_pass http://127.0.0.1:{ServeConfig().port};" in text
    assert f"client_max_body_size {LARGEST_BODY >> 20}m;" in text


def drawing(text):
    """A block without a language is a diagram, not an example."""
    assert re.search("[─│▶→]", text), f"This block needs a language:\n{text}"


def flags_of(script):
    return re.findall(r'add_argument\(\s*"(--[\w-]+)"', script.read_text(encoding="utf-8"))


COMMANDS = {
    "pip install ": _pip_install,
    "make ": _make,
    "python benchmarks/": _script,
    "python tools/": _script,
    "npm ci": _npm_ci,
}
"""How a line starts, and the check that it gets instead."""
