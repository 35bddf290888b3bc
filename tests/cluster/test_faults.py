import dataclasses
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from loopback_cluster import LoopbackCluster
from support import (
    CHIDU,
    LiteralJudge,
    answered_cases,
    chidu_json,
    numbered_cases,
    wait_until,
    write,
    write_rows,
)

import chidu
from chidu.cluster.app_process import AppSpec
from chidu.judges.keyless.judge import RulesJudge

BOT = """
import os, time

def answer(question):
    number = int(question.split()[-1].strip("?"))
    with open("calls.log", "a") as calls:
        print(number, os.getppid(), os.getpid(), file=calls)
    while number >= 20 and not os.path.exists("go.log"):
        time.sleep(0.02)
    return f"thing{number}"
"""
RUN = ["run", "cases.jsonl", "--target", "bot.py:answer", "--judge", "rules", "--name", "v1", "--concurrency", "3"]


def calls():
    """Each as its case, its worker's process and the app's."""
    return [tuple(map(int, line.split())) for line in Path("calls.log").read_text().splitlines()]


@pytest.fixture
def held_run(cluster):
    """A `chidu run` of 30 cases, with 20 answers stored and three calls waiting for go.log."""
    write("bot.py", BOT), write("calls.log", ""), write_rows("cases.jsonl", numbered_cases(30))
    command = [*CHIDU, *RUN, "--cluster", cluster.address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: len(calls()) > 20 and len(chidu.load_report("v1").cases) == 20)
            yield process
        finally:
            write("go.log", ""), process.kill()


def test_killing_a_worker_loses_nothing(cluster, held_run):
    _, victim, its_app = calls()[-1]
    worker = next(worker for worker in cluster.workers if worker.pid == victim)
    worker.kill(), worker.wait()
    wait_until(lambda: not psutil.pid_exists(its_app) or psutil.Process(its_app).status() == "zombie")
    write("go.log", "")
    assert held_run.wait(60) == 0, held_run.stderr.read()

    correctness = chidu.load_report("v1").metrics["correctness"]
    assert (correctness.scored, correctness.mean) == (30, 1)
    twice = {number for number, count in Counter(call[0] for call in calls()).items() if count > 1}
    assert twice and twice <= {20, 21, 22}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_client_resumes_with_only_what_is_missing(cluster, held_run, how):
    held_run.send_signal(how)
    errors = held_run.communicate(timeout=60)[1]
    if how == signal.SIGINT:
        assert (held_run.returncode, "--name v1" in errors, "Traceback" in errors) == (130, True, False)
    write("go.log", "")
    before = {app for *_, app in calls()}

    correctness = chidu_json(*RUN, "--cluster", cluster.address)["metrics"]["correctness"]
    assert (correctness["scored"], correctness["mean"]) == (30, 1)
    assert sorted(number for number, _, app in calls() if app not in before) == list(range(20, 30))


def test_an_app_that_ends_its_process_stops_the_run_and_spares_the_workers(cluster):
    write("dying_bot.py", "import os\ndef answer(question): return os._exit(9) if '1' in question else 'thing0'")
    with pytest.raises(
        chidu.ChiduError, match=r"(?s)On the worker .*ended with status 9.*the case '[^']+' in hand.*saved"
    ):
        chidu.evaluate(
            numbered_cases(2), "dying_bot.py:answer", judge="rules", name="a", cluster=cluster.address, concurrency=1
        )
    assert [it.trial.answer for it in chidu.load_report("a")] == ["thing0"]
    assert [worker.poll() for worker in cluster.workers] == [None, None]


def test_a_workers_own_copy_of_the_project_is_checked(cluster, tmp_path_factory, monkeypatch):
    write("copied_bot.py", "def answer(question): return open('prompt.txt').read()"), write("prompt.txt", "thing0")
    copy = Path(shutil.copytree(".", tmp_path_factory.mktemp("worker") / "project"))
    recipe_of = AppSpec.of  # On one machine the workers would find the client's own folder.
    monkeypatch.setattr(AppSpec, "of", lambda *given: dataclasses.replace(recipe_of(*given), folder=copy))

    def run():
        return chidu.evaluate(numbered_cases(1), "copied_bot.py:answer", judge=LiteralJudge(), cluster=cluster.address)

    write(copy / "prompt.txt", "an older prompt")
    report = run()
    assert report.cases[0].trial.answer == "an older prompt"
    assert "A worker had another version of prompt.txt" in str(report)
    write(copy / "copied_bot.py", "def answer(question): return 'an older bot'")
    with pytest.raises(chidu.ChiduError, match=r"On the worker .*copied_bot\.py differs from the client's"):
        run()


def test_a_worker_with_another_judge_is_refused(cluster):
    judge = RulesJudge()
    judge.fingerprint = "that of another release"
    with pytest.raises(chidu.ChiduError, match=r"rules judge on the worker .* is not the one here"):
        chidu.evaluate(answered_cases(1), judge=judge, cluster=cluster.address)


def test_a_worker_with_another_release_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "99.0")
    with pytest.raises(chidu.ChiduError, match=r"worker tcp://127\.0\.0\.1:\d+ has chidu .*, and this is 99\.0"):
        chidu.evaluate(answered_cases(1), judge="rules", cluster=cluster.address)


def test_a_run_waits_for_workers_and_stops_when_the_cluster_is_gone(monkeypatch):
    write("held_bot.py", BOT), write("calls.log", "")

    def run(**options):
        return chidu.evaluate(numbered_cases(30), "held_bot.py:answer", judge="rules", name="a", **options)

    def all_that_can_be_is_stored():
        return len(calls()) > 20 and len(chidu.load_report("a").cases) == 20

    with LoopbackCluster.running() as cluster, ThreadPoolExecutor() as threads:
        with monkeypatch.context() as impatient, pytest.raises(chidu.ChiduError, match="has had no worker for 1 s"):
            impatient.setattr("chidu.cluster.executor.SECONDS_WITHOUT_WORKERS", 1)
            run(cluster=cluster.address)
        running = threads.submit(run, cluster=cluster.address, concurrency=2)
        cluster.add_worker(threads=4)
        wait_until(lambda: running.done() or all_that_can_be_is_stored())
        cluster.scheduler.kill()
        with pytest.raises(chidu.ChiduError, match=r"(?s)scheduler at .* was lost.*--name a"):
            running.result(60)
    write("go.log", "")
    assert run().metrics["correctness"].scored == 30


def test_bad_addresses_are_explained(monkeypatch):
    monkeypatch.setattr("chidu.cluster.executor.CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        with pytest.raises(chidu.ChiduError, match=f"No dask scheduler answers at tcp://127.0.0.1:{port}"):
            chidu.evaluate(answered_cases(1), judge="rules", cluster=f"tcp://127.0.0.1:{port}")
        for address in (f"http://127.0.0.1:{port}", "tcp://127.0.0.1:port", "127.0.0.1"):
            with pytest.raises(chidu.ChiduError, match=f"{address} is not a dask scheduler's address"):
                chidu.evaluate(answered_cases(1), judge="rules", cluster=address)
    with pytest.raises(chidu.ChiduError, match=r"scheduler's address.*not a int"):
        chidu.evaluate(answered_cases(1), judge="rules", cluster=8786)


def test_without_the_extra_the_message_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(chidu.ChiduError, match=r'--cluster needs the dask extra.* install .*"distributed'):
        chidu.evaluate(answered_cases(1), judge="rules", cluster="tcp://127.0.0.1:1")
