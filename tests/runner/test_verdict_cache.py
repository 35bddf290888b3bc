import resource
import signal
import subprocess

import pytest
from stand_in_client import StandIn
from support import CHIDU, answered_cases, chidu_cli, chidu_json, values_of, wait_until, write_rows

import chidu

CASES = answered_cases(5)


def requests(judge, cases=CASES, **options):
    return chidu.evaluate(cases, judge=judge, **options).cost.requests


def test_a_rerun_is_free_and_new_answers_cost_two_requests(stand_in):
    first = chidu.evaluate(CASES, judge=stand_in.judge(), name="a")
    again = chidu.evaluate(CASES, judge=stand_in.judge(api_key="a-new-key"), name="a", replace=True)
    assert (first.cost.requests, again.cost.requests, again.cost.reused) == (15, 0, 15)
    assert requests(stand_in.judge(), [case | {"response": "Two years."} for case in CASES]) == 10
    assert requests(stand_in.judge(), fresh=True) == 15
    assert stand_in.counts["requests"] == 40


def test_whatever_shapes_the_reply_is_in_the_key(stand_in):
    requests(stand_in.judge())
    changed = [
        stand_in.judge("other"),
        stand_in.judge(extra_body={"seed": 1}),
        stand_in.judge(headers={"X-Model": "b"}),
    ]
    assert [requests(judge) for judge in changed] == [15] * 3
    with StandIn.running() as elsewhere:
        assert requests(elsewhere.judge()) == 15
    assert requests(stand_in.judge(requests_per_minute=9999, timeout=5, headers={"X-Api-Key": "k"})) == 0


@pytest.mark.parametrize("fresh", [False, True])
def test_identical_inquiries_in_one_run_are_asked_once(stand_in, fresh):
    stand_in.set(latency=0.05)
    report = chidu.evaluate(CASES, lambda question: "10 months", repeats=6, judge=stand_in.judge(), fresh=fresh)
    assert report.metrics["correctness"].scored == 30
    assert report.cost.requests == stand_in.counts["requests"] == 10


def test_failures_are_not_cached_and_resuming_asks_only_for_them(stand_in):
    stand_in.set(faults={"apology": 1}, only="model 2?")
    assert not chidu.evaluate(CASES, judge=stand_in.judge(attempts=1), name="a").finished
    stand_in.set()
    report = chidu.evaluate(CASES, judge=stand_in.judge(), name="a")
    assert (report.finished, stand_in.counts["requests"], report.cost.requests) == (True, 3, 18)


def test_an_empty_retrieval_costs_no_request(stand_in):
    case = {"question": "Refunds?", "reference": "7 days", "response": "Refunds take 90 days.", "contexts": [""]}
    report = chidu.evaluate([case], judge=stand_in.judge(), metrics="faithfulness,context_recall")
    assert ([it.mean for it in report.metrics.values()], stand_in.counts["requests"]) == ([0, 0], 0)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_after_a_kill_no_more_is_paid_twice_than_was_in_flight(stand_in, how):
    run = ["run", write_rows("cases.jsonl", answered_cases(100)), "--name", "a", "--concurrency", "6", *stand_in.flags]
    stand_in.set(latency=0.05, record=False)
    with subprocess.Popen([*CHIDU, *run], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        wait_until(lambda: stand_in.counts["answered"] >= 100)
        process.send_signal(how), process.communicate()
    assert stand_in.counts["answered"] < 300
    result = chidu_json(*run)
    assert result["finished"]
    assert 300 <= result["cost"]["requests"] <= stand_in.counts["answered"] <= 306


def test_a_full_disk_stops_the_spending_and_the_run_resumes(stand_in):
    run = ["run", write_rows("cases.jsonl", answered_cases(100)), "--name", "a", "--concurrency", "4", *stand_in.flags]
    stand_in.set(record=False)
    full = chidu_cli(*run, expect=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000,) * 2))
    assert "Cannot use the store" in full.stderr
    assert "--name a" in full.stderr
    assert 0 < stand_in.counts["answered"] < 300
    assert chidu_json(*run)["finished"]
    assert stand_in.counts["answered"] <= 304


def test_two_runs_share_one_file(stand_in):
    write_rows("cases.jsonl", answered_cases(60))
    stand_in.set(latency=0.02, record=False)
    commands = [[*CHIDU, "run", "cases.jsonl", "--name", name, *stand_in.flags] for name in "ab"]
    processes = [subprocess.Popen(it, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for it in commands]
    assert [process.wait() for process in processes] == [0, 0]
    assert values_of(chidu.load_report("a")) == values_of(chidu.load_report("b"))
