"""The pytest plugin. Every project that has chidu loads it, so the machinery is imported only once a test needs it."""

import uuid
from typing import Any

import pytest

from chidu.testing.plugin.names import MARKER
from chidu.testing.plugin.session import Session


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chidu", "chidu: tests marked `chidu` are stored as one run; defaults come from chidu.toml")
    group.addoption("--chidu-name", metavar="NAME", help="Names the run.")
    group.addoption("--chidu-replace", action="store_true", help="Discard the stored run of this name.")
    group.addoption("--chidu-judge", metavar="JUDGE", help="local, rules, PROVIDER/MODEL or MODEL.")
    group.addoption("--chidu-judge-base-url", metavar="URL", help="Any OpenAI-compatible endpoint, up to /v1.")
    group.addoption("--chidu-baseline", metavar="NAME|FILE.json", help="Reuse this run's verdicts for the same inputs.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(data, metrics=, pass_marks=, judge=, embeddings=, columns=, sheet=, encoding=): one test for each "
        "case of the data, passed as `case`. Hand the app's output to chidu.testing.assert_metrics.",
    )
    from_controller: dict[str, Any] = getattr(config, "workerinput", {})
    run_id, workers = from_controller.get("chidu_run") or uuid.uuid4().hex, from_controller.get("workercount", 1)
    config.pluginmanager.register(Session(config, run_id, workers), "chidu-session")
