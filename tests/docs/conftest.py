import shlex
import sys
from pathlib import Path

import pytest
from docs.project import write_project
from docs.reader import Reader
from mock_platforms import mock_app  # noqa: F401
from support import CHIDU, write

from chidu.judges.keyless.judge import LocalJudge, RulesJudge

WITHOUT_THE_MODEL = """\
from chidu.judges.keyless.judge import LocalJudge, RulesJudge

LocalJudge.network = RulesJudge.network
"""


@pytest.fixture(scope="session")
def _tools(tmp_path_factory):
    """A folder with the `chidu` command and a start-up file that spares each process the local judge's model."""
    folder = tmp_path_factory.mktemp("tools")
    Path(write(folder / "chidu", f'#!/bin/sh\nexec {shlex.join(CHIDU)} "$@"\n')).chmod(0o755)
    write(folder / "sitecustomize.py", WITHOUT_THE_MODEL)
    return folder


@pytest.fixture
def reader(_tools, monkeypatch, stand_in, mock_app):  # noqa: F811
    """In a folder with a small project, from which nothing leads off this machine."""
    monkeypatch.setenv("PATH", f"{_tools}:{Path(sys.executable).parent}", prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(_tools), prepend=":")
    monkeypatch.setattr(LocalJudge, "network", RulesJudge.network)
    monkeypatch.delitem(sys.modules, "bot", raising=False)  # An earlier test may have imported its own.
    variables = {"HF_HUB_OFFLINE": "1"}
    variables |= {"CHIDU_JUDGE_BASE_URL": stand_in.url, "OPENAI_BASE_URL": stand_in.url, "OPENAI_API_KEY": "none"}
    # A default address that these leave out meets a proxy that leads nowhere.
    variables |= dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], mock_app.url)
    variables |= dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1") | {"OTEL_EXPORTER_OTLP_ENDPOINT": mock_app.url}
    # Other packages' plugins are slow to load.
    variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "chidu.testing.plugin"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_project()
    with Reader() as reader:
        yield reader
