"""What a user does with the base package, and with each extra."""

import json
import re
import socket
import urllib.request
from collections.abc import Callable

from postgres_cluster import Cluster, find_programs
from stand_in_client import StandIn

from wheel_check.environment import Environment, expect

_PAGES = ("/", "/run?name=first", "/datasets", "/traces", "/monitor", "/rules", "/api/v1/docs")


def evaluate(environment: Environment, name: str, *flags: str, data: str = "cases.csv") -> None:
    """The project's bot answers two of its four questions rightly."""
    run = ["run", data, "--target", "bot.py:answer", "--name", name, "--report", f"{name}.html", "--json"]
    printed = environment.run(environment.chidu, *run, *(flags if "--judge" in flags else (*flags, "--judge", "rules")))
    correctness = json.loads(printed)["metrics"]["correctness"]
    expect((correctness["mean"], correctness["scored"]) == (0.5, 4), f"The run {name} gave {correctness}.")
    _expect_report(environment, f"{name}.html", "保修多久")


def main_job(environment: Environment, judge: str) -> None:
    chidu = environment.chidu
    for language in ("en", "zh"):
        environment.run(chidu, "demo", "--judge", judge, "--lang", language)
        _expect_report(environment, "chidu-demo.html", f"chidu-demo-{language}-v2")
    evaluate(environment, "first")
    environment.run(chidu, "dataset", "export", "cases.csv", "cases.xlsx")
    with StandIn.running() as llm:
        evaluate(environment, "second", *llm.flags, data="cases.xlsx")
        expect(llm.counts["requests"], "The LLM judge was never asked.")
    environment.run(chidu, "export", "first", "baseline.json")
    environment.run(chidu, "gate", "first", "--baseline", "baseline.json", "--min", "correctness=0.5")
    environment.run(environment.python, "import_everything.py")


def server_job(environment: Environment) -> None:
    chidu = environment.chidu
    with environment.serving(chidu, "serve", "--port", "0", "--judge", "rules", address=r"http://[\d.:]+") as url:
        evaluate(environment, "first")
        pages = {page: _get(url + page) for page in _PAGES}
        expect("保修多久" in pages["/run?name=first"], "The run's page lacks its cases.")
        static_files = set(re.findall(r'"(/static/.+?)"', pages["/"]))
        expect(static_files and all(_get(url + file) for file in static_files), "The pages lack their static files.")
        environment.run(environment.python, "send_trace.py", url)
        found = json.loads(_get(f"{url}/api/v1/traces?project=shop"))
        expect(found["total"] == 1, f"One trace was sent, and the server has {found}.")
    environment.run(chidu, "user", "add", "admin", typed="a throwaway password\n")


def dask_job(environment: Environment) -> None:
    if not (dask := environment.python.with_name("dask")).exists():  # Then chidu has to say how to get it.
        with socket.create_server(("127.0.0.1", 0)) as unanswered:
            evaluate(environment, "first", "--cluster", f"tcp://127.0.0.1:{unanswered.getsockname()[1]}")
    on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (
        environment.serving(dask, "scheduler", "--port", "0", *on_loopback, address=r"tcp://[\d.:]+") as scheduler,
        environment.serving(dask, "worker", scheduler, "--no-nanny", *on_loopback, address=r"tcp://[\d.:]+"),
    ):
        evaluate(environment, "first", "--cluster", scheduler)


def documents_job(environment: Environment) -> None:
    import docx

    (document := docx.Document()).add_paragraph("The X2 purifier has a warranty of 24 months from the day of purchase.")
    document.save(str(environment.project / "manual.docx"))
    with StandIn.running() as llm:
        options = ["--cases", "1", "--kinds", "direct", "--name", "written", "--json", *llm.flags]
        written = json.loads(environment.run(environment.chidu, "dataset", "generate", "manual.docx", *options))
    expect(written["dataset"] == "written@1", f"No case was written from a Word file: {written}.")


def langchain_job(environment: Environment) -> None:
    environment.run(environment.python, "chain.py")
    found = json.loads(environment.run(environment.chidu, "trace", "list", "--score", "faithfulness=1", "--json"))
    expect(found["total"] == 1, f"The handler should have stored and scored one trace: {found}.")
    evaluate(environment, "first")


def postgres_job(environment: Environment) -> None:
    expect(programs := find_programs(), "PostgreSQL's initdb was not found.")
    with Cluster.running(programs) as cluster:
        evaluate(environment, "first", "--db", cluster.new_database())


def testing_job(environment: Environment) -> None:
    environment.run(environment.python, "-c", "from chidu.testing import AppTests")
    environment.run(environment.python, "-m", "pytest", "bot_tests.py", "--chidu-name", "tested")
    passed = json.loads(environment.run(environment.chidu, "show", "tested", "--json"))["metrics"]["test_passed"]
    expect((passed["mean"], passed["scored"]) == (1, 4), f"The plugin stored {passed}.")
    evaluate(environment, "first")


JOB_OF_EXTRA: dict[str, Callable[[Environment], None]] = {
    "dask": dask_job,
    "documents": documents_job,
    "langchain": langchain_job,
    "postgres": postgres_job,
    "server": server_job,
    "testing": testing_job,
}


def _expect_report(environment: Environment, file: str, text: str) -> None:
    page = (environment.project / file).read_text(encoding="utf-8")
    expect(text in page and "font" in page.partition("</style>")[0], f"{file} lacks {text!r} or its style sheet.")


def _get(url: str) -> str:
    with urllib.request.urlopen(url, timeout=60) as reply:
        return reply.read().decode()
