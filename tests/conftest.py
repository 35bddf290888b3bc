import asyncio
import gc
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings
from llama import running_llama_server
from postgres_cluster import Cluster, find_programs
from server_client import Server
from stand_in_client import StandIn

import chidu

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

_SETTINGS = ("CHIDU_", "LC_", "LANGUAGE", "OPENAI_", "DASHSCOPE_", "DEEPSEEK_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")
_UNUSED_FEATURES = (
    # Chromium draws its own toolbar as web pages, even when headless, and prepares a new frame for each address.
    *("InitialWebUI", "PreloadTopChromeWebUI", "WebUIOmniboxAimPopup", "WebUIOmniboxPopup", "WebUIReloadButton"),
    *("RenderDocument", "SpareRendererForSitePerProcess"),
    # From Playwright's own list, which this one replaces.
    *("AimEnabled", "AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "HttpsUpgrades"),
    *("AvoidCorsURLLoaderRestartOnRedirect", "HttpsFirstBalancedModeAutoEnable", "LensOverlay", "MediaRouter"),
    *("NetworkTimeServiceQuerying", "OptimizationHints", "PaintHolding", "PreconnectToSearch"),
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports a million objects that stay, which each full garbage collection would look through."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze(), gc.set_threshold(50_000), gc.enable()


@pytest.fixture(scope="session")
def missing():
    """Skip for want of a program or model, and say why. CI has to have them all, so there it fails."""

    def report(reason):
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)

    return report


@pytest.fixture(scope="session")
def _stand_in_server():
    with StandIn.running() as server:
        yield server


@pytest.fixture
def stand_in(_stand_in_server, monkeypatch):
    """The stand-in judge, with no faults yet. Retries in this process hardly wait."""
    monkeypatch.setattr("chidu.judges.llm.client.FIRST_WAIT_SECONDS", 0.002)
    _stand_in_server.set()
    return _stand_in_server


@pytest.fixture(scope="session")
def llama_server(missing):
    """The base URL of a real llama-server whose key is `test`."""
    with running_llama_server(missing) as url:
        yield url


@pytest.fixture(scope="session")
def postgres(missing):
    with Cluster.running(find_programs() or missing("PostgreSQL's initdb was not found")) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request, monkeypatch):
    """Runs a test on each."""
    if request.param == "postgresql":
        monkeypatch.setenv("CHIDU_DB", request.getfixturevalue("postgres").new_database())
        chidu.configure_tracing()
    return request.param


@pytest.fixture
def server():
    """The server on this test's store, on a thread."""
    with Server.running("--judge", "rules") as running:
        yield running


@pytest.fixture
def quick_alerts(monkeypatch):
    """A server on a thread looks, sends and retries at once."""
    for name in ("server.alerts.LOOK_SECONDS", "server.alerts.SEND_SECONDS", "store.alerts.FIRST_RETRY_SECONDS"):
        monkeypatch.setattr(f"chidu.{name}", 0.1)


@pytest.fixture
def server_process():
    with Server.in_own_process("--judge", "rules") as running:
        yield running


@pytest.fixture(scope="session")
def node(missing):
    """Runs a script of the Node example, with its packages."""
    folder = Path(__file__).parents[1] / "examples/node"
    if not shutil.which("npm"):
        missing("Node.js and npm are not on PATH")
    if not (folder / "node_modules").is_dir():
        installed = subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=folder, capture_output=True, text=True)
        if installed.returncode:
            missing(f"npm ci failed: {installed.stderr[-300:]}")

    def run(script, *arguments, **variables):
        done = subprocess.run(
            ["node", folder / script, *arguments],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def _chromium(missing):
    """The browser, and Playwright's event loop. That counts as running, which would stop any `asyncio.run`."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("chromium is not on PATH")
    flags = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={','.join(_UNUSED_FEATURES)}"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=flags) as browser:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def page(_chromium):
    """A tab in headless Chromium, with cookies and storage of its own. Any console error or dialog fails the test."""
    browser, loop = _chromium
    asyncio._set_running_loop(loop)
    try:
        tab, problems = browser.new_page(), []
        tab.on("console", lambda message: message.type == "error" and problems.append(message.text))
        tab.on("pageerror", problems.append), tab.on("dialog", problems.append)
        tab.problems = problems
        yield tab
        assert problems == []
    finally:
        for context in browser.contexts:
            context.close()
        asyncio._set_running_loop(None)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, in English, with a store of its own."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(_SETTINGS)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("COLUMNS", "120")
    chidu.configure_tracing()
