"""The plugin, in a pytest of its own."""

import subprocess

from support import chidu_cli, run_pytest, write, write_rows

import chidu

CASES = [
    {"id": "warranty", "question": "How long is the warranty?", "reference": "2 years"},
    {"id": "returns", "question": "退货期限是多久？", "reference": "15 天"},
    {"id": "weight", "question": "What does it weigh?", "reference": "4 kg"},
]
BOT = """
import os
import chidu

CHUNKS = {"H": "The warranty is 2 years.", "退": "退货期限是15天。", "W": "It weighs 4 kg."}

@chidu.trace(kind="retriever")
def search(question):
    return [CHUNKS[question[0]]]

def bot(question):
    if question[0] in os.environ.get("CRASH", ""):
        raise ConnectionError("the index is down")
    answer = search(question)[0]
    return answer.replace("2", "3") if os.environ.get("WORSE") else answer
"""
HEADER = "import os, pytest, chidu\nfrom chidu.testing import assert_metrics\nfrom bot import bot\n"
MARKED = """
@pytest.mark.chidu("cases.jsonl", judge="rules")
def test_bot(case):
    assert_metrics(bot(case.question))
"""


def project(tests=MARKED):
    write("pytest.ini", "[pytest]\nfilterwarnings = error\nstrict_markers = true\n")
    write_rows("checks/cases.jsonl", CASES), write("checks/bot.py", BOT), write("checks/test_it.py", HEADER + tests)


def outcomes(name):
    return {it.trial.case.id: (it.diagnosis, it.scores["test_passed"].value) for it in chidu.load_report(name)}


def test_it_imports_and_stores_nothing_until_it_is_used(tmp_path):
    heavy = ["pydantic", "sqlalchemy", "chidu.tracing", "typer"]
    write("test_plain.py", f"import sys\ndef test_it(): assert not sys.modules.keys() & {heavy}")
    assert "chidu =" not in run_pytest("--assert=rewrite")
    project()
    assert "test_bot[returns]" in run_pytest("--collect-only", "checks")
    assert not (tmp_path / ".chidu").exists()


def test_a_run_is_an_experiment_to_compare_and_gate_with_or_without_xdist():
    project()
    chidu_cli("run", "checks/cases.jsonl", "--target", "checks/bot.py:bot", "--judge", "rules", "--name", "by-command")
    shown = run_pytest("--chidu-name", "good", CHIDU_TAGS="nightly", GITHUB_RUN_ID="77")
    assert "3 passed" in shown and "chidu gate good" in shown and "#ci:77 · #nightly" in shown
    good = chidu.load_report("good")
    assert good.finished and good.metrics["correctness"].mean == good.metrics["context_recall"].mean == 1
    trace = chidu.get_trace(good.cases[0].trial.trace_id)
    assert [span.name for span in trace.spans] == ["test_bot[warranty]", "search"]
    assert set(trace.spans[0].tags) == {"test:checks/test_it.py::test_bot[warranty]", "ci:77", "nightly"}
    assert [(it.name, it.score.value) for it in trace.scores] == [("test_passed", 1)]

    shown = run_pytest("-p", "xdist", "-n", "2", "--chidu-name", "bad", expect=1, WORSE="1", CRASH="W")
    assert "correctness (needs 1): 0.00" in shown and "Diagnosis: generation_error" in shown
    assert chidu.load_report("bad").cases[0].scores["correctness"].reason in shown
    assert "chidu gate bad" in shown
    assert outcomes("bad") == {"warranty": ("generation_error", 0), "returns": ("ok", 1), "weight": ("app_error", 0)}
    for baseline in ("good", "by-command"):
        assert chidu.compare(baseline, "bad").metrics["correctness"].regressed == ["warranty", "weight"]
    assert chidu.gate("good", minimums={"correctness": 1}).passed
    assert not chidu.gate("bad", baseline="good", max_regressions=0).passed
    chidu.load_report("bad").save("baseline.json")
    assert chidu.rescore("baseline.json").metrics["test_passed"].mean == 1 / 3

    assert "--chidu-replace" in run_pytest("--chidu-name", "bad", expect=4)
    assert "1 of the 3 cases" in run_pytest("--chidu-name", "bad", "--chidu-replace", "-k", "returns")
    assert outcomes("bad") == {"returns": ("ok", 1)} and "ran a selection" in repr(chidu.gate("bad"))


def test_a_run_that_is_cut_short_or_loses_a_worker_fails_the_gate():
    project(MARKED.replace("    assert_m", "    case.id == os.environ.get('DIE') and os._exit(1)\n    assert_m"))
    assert "Run pytest again" in run_pytest("-x", "--chidu-name", "stopped", expect=1, CRASH="退")
    run_pytest("-p", "xdist", "-n", "1", "--chidu-name", "killed", expect=1, DIE="returns")
    assert set(outcomes("stopped")) == {"warranty", "returns"}
    assert set(outcomes("killed")) == {"warranty", "weight"}
    assert not any(chidu.gate(name, minimums={"correctness": 0.5}).passed for name in ("stopped", "killed"))


EVERY_ENDING = """
import time
from concurrent.futures import ThreadPoolExecutor

def one(name, **more):
    case = {"id": name, "question": "How long is the warranty?", "reference": "2 years"}
    return pytest.mark.chidu([case], **{"metrics": ["correctness"], **more})

def half(trial): return 0.5
def crashing(trial): raise OSError("no licence")

@pytest.fixture
def bad_start(): raise OSError("no index")
@pytest.fixture
def bad_end():
    yield
    raise OSError("left dirty")

@one("enough", metrics=["correctness", half])
def test_enough(case): assert assert_metrics("9 years", half=0.5).diagnosis == "wrong_answer"
@one("short", metrics=[half])
def test_short(case): assert_metrics("x", half=0.6)
@one("blind", metrics=[half])
def test_blind(case): assert_metrics("x")
@one("unknown")
def test_unknown(case): assert_metrics("2 years", "faithfulness")
@one("failed", metrics=[crashing])
def test_failed(case): assert_metrics("x")
@one("inapplicable", metrics=["context_recall"])
def test_inapplicable(case): assert_metrics("2 years")
@one("idle")
def test_idle(case): pass
@one("twice")
def test_twice(case): assert_metrics("2 years"), assert_metrics("2 years"), assert_metrics("two years")
@one("skipped")
@pytest.mark.skip
def test_skipped(case): pass
@one("expected")
@pytest.mark.xfail(reason="known")
def test_expected(case): assert_metrics("9 years")
@one("setup")
def test_setup(case, bad_start): pass
@one("teardown")
def test_teardown(case, bad_end): assert_metrics("2 years")
@one("same")
@pytest.mark.parametrize("answer", ["2 years", "two years"])
def test_same(case, answer): assert_metrics(answer)
@chidu.trace(kind="tool")
def pay(): time.sleep(0.05)
@pytest.fixture
def reply(case):
    ThreadPoolExecutor().submit(pay).result()
    return "2 years"
@one("fixture", metrics=["forbidden_tools@pay", "latency_budget@0.04"])
def test_fixture(reply, case): assert_metrics(reply)
def test_unmarked(): assert_metrics("x")
"""


def test_every_way_for_a_test_to_end_is_stored_for_what_it_is(monkeypatch):
    project(EVERY_ENDING), write("chidu.toml", 'judge = "rules"\ndb = "own.db"')
    shown = run_pytest("--chidu-name", "all", "--assert=rewrite", expect=1)
    for message in (
        *("half (needs 0.6): 0.50", "half has no pass mark", "'faithfulness' is not among", "no licence"),
        *("Not measured: context_recall", "never handed the app's output", "already handed", "belongs in the body"),
    ):
        assert message in shown
    monkeypatch.setenv("CHIDU_DB", "own.db")
    results = {it.trial.case.id: it for it in chidu.load_report("all")}
    assert {name: it.scores["test_passed"].value for name, it in results.items()} == {
        **dict.fromkeys(["short", "blind", "unknown", "idle", "twice", "expected", "setup", "teardown"], 0),
        "fixture": 0,
        **dict.fromkeys(["failed", "inapplicable", "skipped"]),
        **dict.fromkeys(["enough", *(f"checks/test_it.py::test_same[same-{it} years]" for it in ("2", "two"))], 1),
    }
    assert [results["fixture"].scores[it].value for it in ("forbidden_tools@pay", "latency_budget@0.04")] == [0, 0]
    assert results["failed"].scores["test_passed"].status == "failed"
    assert (results["setup"].trial.error.message, results["setup"].scores["correctness"].value) == ("no index", 0)
    assert results["skipped"].scores["correctness"].status == results["enough"].scores["crashing"].status == "skipped"
    assert len({it.trial.case.group for name, it in results.items() if "same" in name} - {None}) == 1


def test_bad_markers_are_named_at_collection():
    markers = {"file": '"none.csv"', "metric": '"cases.jsonl", metrics="corectness"', "key": '"cases.jsonl", metric=1'}
    project(MARKED.replace("(case)", "()"))
    for name, arguments in markers.items():
        write(f"checks/test_{name}.py", f"import pytest\n@pytest.mark.chidu({arguments})\ndef test_it(case): pass")
    shown = run_pytest(expect=2)
    for message in ("none.csv", "Did you mean correctness?", "then by name: metrics", "needs an argument `case`"):
        assert message in shown
    assert "chidu/testing" not in shown


def test_an_llm_judge_is_paid_once_and_its_refusal_is_no_app_error(stand_in, monkeypatch):
    project()
    flags = ("--chidu-judge", "stand-in", "--chidu-judge-base-url", stand_in.url)
    stand_in.set(key="another")
    assert "refused the key" in run_pytest(*flags, "--chidu-name", "refused", expect=1, CHIDU_JUDGE_API_KEY="mistyped")
    refused = chidu.load_report("refused")
    assert not refused.finished and refused.metrics["correctness"].scored == 0 and "app_error" not in refused.diagnoses

    stand_in.set()
    run_pytest(*flags, "--chidu-name", "first")
    chidu.load_report("first").save("baseline.json")
    assert chidu.load_report("first").cost.requests == stand_in.counts["answered"] == 9
    run_pytest(*flags, "--chidu-baseline", "baseline.json", CHIDU_DB="new.db")
    assert stand_in.counts["answered"] == 9


TRACED = """
from concurrent.futures import ThreadPoolExecutor
from langchain_core.runnables import RunnableLambda
from chidu.langchain import EvaluatorCallbackHandler

@chidu.trace(tags=["own"])
def ask(question): return "yes"

ask("at import")

@pytest.fixture
def dirty():
    yield
    ask("in teardown")
    raise OSError

def test_thread(): ThreadPoolExecutor().submit(ask, "in a thread").result()
def test_fails(): assert ask("failing") == "no"
def test_dirty(dirty): ask("before teardown")
def test_chain(): RunnableLambda(str.upper).invoke("a chain", {"callbacks": [EvaluatorCallbackHandler([])]})
def test_run(): chidu.evaluate([{"question": "a trial"}], lambda question: "yes", judge="rules")
"""


def test_the_traces_of_any_test_carry_its_name_the_commit_and_the_outcome():
    project(TRACED)
    for command in ("init -q", "-c user.name=test -c user.email=test@localhost commit -q --allow-empty -m start"):
        subprocess.run(["git", *command.split()], check=True)
    commit = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()
    run_pytest("-p", "xdist", "-n", "1", expect=1, CHIDU_TAGS="nightly， 夜间", CI_PIPELINE_ID="12")

    traces = {it.question: it for it in (chidu.get_trace(summary.id) for summary in chidu.search_traces().items)}
    assert {question: [it.score.reason for it in trace.scores] for question, trace in traces.items()} == {
        **{question: ["passed"] for question in ("in a thread", "a chain", "a trial")},
        **{question: ["error in teardown"] for question in ("before teardown", "in teardown")},
        "failing": ["failed"],
        "at import": [],
    }
    wanted = ("own", "test:checks/test_it.py::test_fails", f"commit:{commit}", "ci:12", "nightly", "夜间")
    assert (traces["failing"].spans[0].tags, traces["at import"].spans[0].tags) == (wanted, ("own",))
    assert chidu.search_traces(tags=["ci:12"], scores=["test_passed=0"]).total == 3


def test_a_selection_fails_the_gate_and_is_never_better():
    project()
    run_pytest("--chidu-name", "all", expect=1, WORSE="1")
    for name, selection in (
        ("k", ["-k", "warranty"]),
        ("lf", ["--lf"]),
        ("id", ["checks/test_it.py::test_bot[weight]"]),
    ):
        run_pytest("--chidu-name", name, *selection, WORSE="1" * (name == "k"), expect=int(name == "k"))
        assert chidu.gate(name).failures[0].startswith("every case was run: pytest left out or skipped 2 of 3")
        assert chidu.gate(name, allow_partial=True)
    assert chidu.compare("all", "lf").summary.startswith("No verdict yet: lf has only some of the cases.")
    assert "only some of pytest's" in chidu_cli("gate", "all", "--baseline", "lf", expect=2).stderr


def test_a_run_that_is_cut_short_replaces_nothing():
    project()
    run_pytest("--chidu-name", "a")
    assert "has not replaced 'a'" in run_pytest("--chidu-name", "a", "--chidu-replace", "-x", expect=1, WORSE="1")
    assert chidu.load_report("a").metrics["test_passed"].mean == 1
    run_pytest("--chidu-name", "a", "--chidu-replace", expect=1, WORSE="1")
    assert (chidu.load_report("a").metrics["test_passed"].mean, bool(chidu.gate("a"))) == (2 / 3, True)


def test_a_selection_that_replaces_a_whole_run_keeps_it():
    project()
    run_pytest("--chidu-name", "a")
    run_pytest("--chidu-name", "a", "--chidu-replace", "-k", "warranty")
    (kept,) = (it.split("'")[1] for it in chidu.load_report("a").notes if "kept as" in it)
    assert (len(list(chidu.load_report("a"))), len(list(chidu.load_report(kept)))) == (1, 3)


def test_skipped_cases_fail_the_gate():
    project(MARKED.replace("    assert", "    if case.id == 'weight':\n        pytest.skip()\n    assert"))
    run_pytest("--chidu-name", "a")
    assert chidu.gate("a").failures[0].startswith("every case was run: pytest left out or skipped 1 of 3")
    assert chidu.gate("a", allow_partial=True)


def test_a_label_in_the_baseline_decides_its_test():
    project()
    run_pytest("--chidu-name", "good", "--chidu-judge", "rules", CHIDU_DB="laptop.db")
    labels = write("labels.csv", "id,label,note\nweight,no,It is 4.5 kg now\n")
    chidu_cli("judge", "calibrate", "good", "--labels", labels, "--db", "laptop.db")
    chidu_cli("export", "good", "baseline.json", "--db", "laptop.db")
    shown = run_pytest("--chidu-baseline", "baseline.json", expect=1)
    assert "1 failed, 2 passed" in shown and "It is 4.5 kg now" in shown
