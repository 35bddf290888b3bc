"""The message for a missing extra. `make check-wheel` runs its command in environments that really lack one."""

import shlex
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from chidu.errors import missing_extra

EXTRAS = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"dev"}))
def test_the_command_installs_the_extras_libraries_for_this_interpreter(extra):
    said, command = missing_extra("This", extra).en.split(" Run: ")
    assert said == f"This needs the {extra} extra."
    assert shlex.split(command) == [sys.executable, "-m", "pip", "install", *EXTRAS[extra]]


@pytest.mark.parametrize(
    ("uv", "start"), [("uv", "uv pip install --python PYTHON"), (None, "PYTHON -m ensurepip && PYTHON -m pip install")]
)
def test_an_environment_without_pip_gets_another_command(uv, start, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setattr(sys, "executable", "/my app/python")
    monkeypatch.setattr("shutil.which", lambda name: uv)
    command = missing_extra("This", "testing").en.partition("Run: ")[2]
    assert command == f'{start} "{EXTRAS["testing"][0]}"'.replace("PYTHON", "'/my app/python'")


def test_source_that_is_not_installed_is_told_to_install_its_folder(monkeypatch):
    def not_installed(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "requires", not_installed)
    assert missing_extra("This", "server").en.endswith('In chidu\'s folder, run: pip install ".[server]"')


@pytest.mark.parametrize(
    ("module", "use", "what", "extra"),
    [
        ("langchain_core", "import chidu.langchain", "chidu.langchain", "langchain"),
        ("pytest", "from chidu.testing import AppTests", "AppTests", "testing"),
    ],
)
def test_an_import_names_its_extra(module, use, what, extra):
    script = f"import sys; sys.modules[{module!r}] = None; {use}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith(f"ImportError: {missing_extra(what, extra).en}\n")
    assert done.stderr.count("Traceback") == 1


def test_fastapi_alone_is_not_the_server_extra():
    script = "import sys; sys.modules.update(python_multipart=None, multipart=None); import chidu.__main__"
    done = subprocess.run([sys.executable, "-c", script, "serve", "--port", "0"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, f"Error: {missing_extra('chidu serve', 'server').en}\n")
