import functools
import json
import time
from collections import Counter
from pathlib import Path

import pytest
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, write, write_rows

import chidu
from chidu.errors import BudgetError

CASES = numbered_cases(60)
BOT = """
import os, signal
def answer(question, case, skill, style="plain"):
    with open("calls.log", "a") as log:
        log.write(f"{skill} {style} {case.id}\\n")
        if log.tell() > int(os.environ.get("DIE_AFTER", 10**9)):
            os.kill(os.getpid(), signal.SIGKILL)
    return case.references[0] if int(case.id) % 10 < skill else "no idea"

def other(question, case, skill):
    return "no idea"
"""
SWEEP = ("sweep", "cases.jsonl", "--target", "bot.py:answer", "--metrics", "contains", "--name", "tuning")
GRID = ("--param", "skill=0,9", "--param", "style=plain,warm")


def skilled(question, case, skill, style=""):
    return case.references[0] if int(case.id) % 10 < skill else "no idea"


def sweep(app=skilled, cases=CASES, **options):
    return chidu.sweep(cases, app, **{"grid": {"skill": [0, 9]}, "metrics": ["contains"], "name": "s"} | options)


@pytest.fixture
def calls():
    write("bot.py", BOT), write_rows("cases.jsonl", CASES)
    return lambda: Path("calls.log").read_text().splitlines() if Path("calls.log").exists() else []


def test_losers_stop_and_each_setting_is_an_ordinary_run(engine, calls):
    said = chidu_json(*SWEEP, *GRID)
    assert said["best"] == [{"skill": 9, "style": "plain"}, {"skill": 9, "style": "warm"}]
    assert [(it["state"], it["cases"]) for it in said["runs"]] == [("stopped", 20)] * 2 + [("finished", 60)] * 2
    assert (said["trials"], said["full_trials"], len(calls()), said["finished"]) == (160, 240, 160, True)
    first_batches = [{it.split()[2] for it in calls()[at : at + 20]} for at in range(0, 80, 20)]
    assert first_batches == [first_batches[0]] * 4 != [set(map(str, range(20)))] * 4
    assert [(it["name"], it["delta"] > 0.7, it["changed_anything"]) for it in said["effects"]] == [
        ("skill", True, True),
        ("style", False, False),
    ]
    assert "Changing style changed no answer" in said["notes"][0]
    assert chidu_json("show", "tuning") == chidu_json("compare", "tuning") == said

    loser, winner = "tuning/skill=0,style=plain", "tuning/skill=9,style=plain"
    assert chidu_cli("list").stdout.count("tuning") == 1
    assert "Stopped early" in chidu_cli("show", loser).stdout
    assert [chidu.compare(*it).verdict for it in ((loser, winner), (winner, loser))] == ["better", "worse"]
    assert chidu.gate(winner, minimums={"contains": 0.9}) and not chidu.gate(loser)
    assert "is a sweep" in chidu_cli("gate", "tuning", expect=2).stderr

    assert "already finished" in chidu_cli(*SWEEP, *GRID, expect=2).stderr
    whole = chidu_json(*SWEEP, *GRID, "--full")
    assert [it["standing"] for it in whole["runs"]] == ["behind"] * 2 + ["best"] * 2
    assert len(calls()) == len(set(calls())) == 240


def test_a_killed_sweep_resumes_to_the_same_result(calls, monkeypatch):
    monkeypatch.setenv("DIE_AFTER", "1100")
    chidu_cli(*SWEEP, *GRID, "--concurrency", 1, expect=-9, own_process=True), monkeypatch.delenv("DIE_AFTER")
    so_far = chidu_json("show", "tuning")
    assert (so_far["finished"], so_far["recommended"]) == (False, None) and "No verdict yet" in so_far["summary"]
    assert "interrupted" in chidu_cli("list").stdout
    assert "parameters differ" in chidu_cli(*SWEEP, "--param", "skill=0,8", *GRID[2:], expect=2).stderr
    write("bot.py", BOT + "# edited")
    assert "bot.py has changed" in chidu_cli(*SWEEP, *GRID, expect=2).stderr
    write("bot.py", BOT)
    assert [it["cases"] for it in chidu_json(*SWEEP, *GRID, "--resume")["runs"]] == [20, 20, 60, 60]
    assert (len(calls()), len(set(calls()))) == (161, 160)


def test_identical_answers_share_verdicts_and_one_budget_covers_all(stand_in):
    def run(budget):
        judge = stand_in.judge(input_price=1000, output_price=1000, currency="CNY")
        grid = {"skill": [8, 9], "style": ["a", "b"]}
        return sweep(
            cases=CASES[:30], grid=grid, metrics=["correctness"], judge=judge, budget=budget, resume=budget > 9
        )

    with pytest.raises(BudgetError, match="--name s"):
        run(9)
    assert 0 < chidu.leaderboard("s").cost.money <= 9
    board, seen = run(1000), stand_in.counts
    assert (board.cost.requests, seen["answered"], seen["answered_twice"]) == (33, 33, 0)
    assert board.cost.money == pytest.approx((seen["input_tokens"] + seen["output_tokens"]) / 1000)
    assert [it.cost.requests for it in board.runs] == [30, 0, 3, 0]


def test_a_dry_run_covers_every_setting_and_calls_nothing(calls, stand_in):
    flags = ["--metrics", "correctness", *stand_in.flags, "--dry-run"]
    said = chidu_json(*SWEEP, *GRID, *flags)
    assert (said["app_calls"], said["cost"]["requests"]) == (240, 240)
    assert (calls(), stand_in.counts["requests"], Path(".chidu").exists()) == ([], 0, False)


def test_an_index_is_built_once_for_each_size():
    built = Counter()

    class Bot:
        def __init__(self, size):
            built["class", size] += 1

        def __call__(self, question, k):
            return "x"

    @functools.cache
    def index(size):
        time.sleep(0.05)
        built["cache", size] += 1

    for name, app in (("a", Bot), ("b", lambda question, size, k: index(size) or "x")):
        sweep(app, CASES[:25], grid={"size": [1, 2], "k": range(2)}, name=name)
    assert built == {(kind, size): 1 for kind in ("class", "cache") for size in (1, 2)}


def test_the_file_holds_a_list_of_settings_and_targets_are_an_axis(calls):
    write("warm.txt", "Be warm.")
    write("chidu.toml", 'params = {skill = 9}\n[[settings]]\nstyle = {file = "warm.txt"}\n[[settings]]\nskill = 0\n')
    said = chidu_json(*SWEEP)
    assert said["best"] == [{"skill": 9, "style": "Be warm."}]
    assert [it["name"] for it in said["runs"]] == ["tuning/skill=9,style=warm.txt", "tuning/skill=0"]
    assert "both in the grid" in chidu_cli(*SWEEP, "--param", "skill=1,2", expect=2).stderr

    Path("chidu.toml").unlink()
    said = chidu_json(*SWEEP, "--target", "bot.py:other", "--param", "skill=9", "--replace")
    assert (said["best"], said["name"]) == ([{"target": "bot.py:answer", "skill": 9}], "tuning")
    names = {it["name"] for it in chidu_json("list")["experiments"]}
    assert names == {"tuning/target=bot.py:answer", "tuning/target=bot.py:other"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"grid": {"a": range(10**9), "b": range(3)}},
            r"3,000,000,000 settings \(1,000,000,000 a × 3 b\).*limit is 200",
        ),
        ({"grid": {"skill": [1, 1]}}, "at least two settings"),
        ({"grid": None, "params": {"skill": [1, 2]}}, "go in `grid`"),
        ({"grid": {"skill": []}}, "no value for skill"),
        ({"grid": {"skill": [1, 2], "size": [1]}}, "takes no parameter size"),
        ({"grid": ["skill"]}, "tables"),
        ({"primary": "faithfulness"}, "primary metric must be"),
        ({"app": None}, "needs a --target"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_stored(options, cause):
    with pytest.raises(chidu.ChiduError, match=cause):
        sweep(**options)
    assert not Path(".chidu").exists()


def test_runs_and_sweeps_do_not_share_a_name():
    sweep(cases=CASES[:2]), chidu.evaluate(CASES[:2], lambda question: "", name="r", metrics=["contains"])
    with pytest.raises(chidu.ChiduError, match="name of a sweep"):
        chidu.evaluate(CASES, lambda question: "", name="s", metrics=["contains"], replace=True)
    with pytest.raises(chidu.ChiduError, match="name of a run"):
        sweep(name="r", replace=True)


def test_a_replacement_that_only_crashes_leaves_the_old_sweep_and_can_be_retried():
    state = {"down": False}

    def app(question, case, skill):
        assert not state["down"]
        return skilled(question, case, skill)

    before, state["down"] = sweep(app, CASES[:12]).to_dict(), True
    with pytest.raises(chidu.ChiduError, match="stays as it was"):
        sweep(app, CASES[:12], grid={"skill": [1, 10]}, replace=True)
    assert chidu.leaderboard("s").to_dict() == before
    assert "every setting scores 0" in chidu.leaderboard("s (replacing)").summary
    state["down"] = False
    chidu_cli("annotate", "s", "Keep this")
    assert sweep(app, CASES[:12], grid={"skill": [1, 10]}, retry_errors=True, resume=True).best == [{"skill": 10}]
    assert [it["sweep_note"] for it in chidu_json("list")["experiments"]] == ["Keep this"] * 2


def test_nothing_is_recommended_once_the_winner_is_deleted():
    sweep(grid={"skill": [0, 2, 10]}), chidu_cli("delete", "s/skill=10", "--yes")
    said = chidu_json("show", "s")
    assert (said["best"], said["recommended"], {it["standing"] for it in said["runs"]}) == ([], None, {"stopped"})
    assert "No verdict" in chidu_cli("show", "s").stdout


def test_a_failed_score_gives_exit_status_3_and_is_made_on_resuming(calls):
    write("flaky.py", "import os\ndef metric(trial):\n    return 1 / (trial.case.id != '3' or os.path.exists('.up'))\n")
    flags = (*SWEEP, "--param", "skill=0,9", "--metrics", "flaky.py:metric")
    assert not json.loads(chidu_cli(*flags, "--json", expect=3).stdout)["finished"]
    write(".up", "")
    assert chidu_json(*flags)["finished"] and len(calls()) == 120


def test_repeats_and_groups_are_no_more_cases():
    grouped = [it | {"group": str(n % 4)} for n, it in enumerate(CASES)]
    board = sweep(cases=grouped, repeats=2, judge=LiteralJudge(), metrics=None).to_dict()
    assert (len(board["best"]), board["trials"], board["primary"]) == (2, 240, "correctness")
    assert "only 4 independent" in " ".join(board["notes"])
