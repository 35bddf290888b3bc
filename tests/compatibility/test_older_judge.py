"""A baseline from an older judge is refused, with one command after which it works.

baselines/1c8f852.json was written by that commit with `--judge rules`, from model-written cases. Never make it again.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import LiteralJudge, chidu_cli, chidu_json, run_of, write, write_rows

import chidu
from chidu.api.runs import open_run, rescoring_advice
from chidu.judges.keyless.judge import RulesJudge
from chidu.models.run import JudgeIdentity
from chidu.store.baselines import Archive

WRITTEN = (Path(__file__).with_name("baselines") / "1c8f852.json").read_text(encoding="utf-8")
FILE = "my evals/基线 $1.json"
COMMAND = f"chidu rescore '{FILE}' --judge rules --report '{FILE}'"
RUN = ["run", "cases.jsonl", "--target", "bot.py:answer", "--judge", "rules"]
TEST = """
import pytest
from bot import answer
from chidu.testing import assert_metrics

@pytest.mark.chidu("cases.jsonl", judge="rules")
def test_bot(case):
    assert_metrics(answer(case.question), correctness=0)
"""


@pytest.fixture(autouse=True)
def project():
    """The baseline, its cases, and a bot that still gives its answers."""
    write(FILE, WRITTEN.replace(RulesJudge().fingerprint, "older"))  # Whether or not the judge has changed since.
    trials = json.loads(WRITTEN)["trials"]
    write_rows("cases.jsonl", [it["case"] for it in trials])
    write(
        "bot.py",
        f"def answer(question):\n    return { {it['case']['question']: it['output'] for it in trials} }[question]",
    )


def command_in(message):
    (line,) = {line.strip() for line in message.splitlines() if line.startswith("  chidu")}
    return line


def follow(message):
    chidu_cli(*shlex.split(command_in(message))[1:])


def test_every_command_gives_the_same_one_and_then_the_gate_works():
    chidu_cli(*RUN, "--name", "pr")
    gate, compare = ["gate", "pr", "--baseline", FILE], ["compare", FILE, "pr"]
    for arguments in (gate, compare, [*RUN, "--baseline", FILE], [*RUN, "--baseline", FILE, "--dry-run"]):
        message = chidu_cli(*arguments, expect=2).stderr
        assert "The baseline was scored by another version of the judge rules" in message
        assert command_in(message) == COMMAND

    follow(message)
    result = chidu_json(*gate, "--max-regressions", 0)
    assert result["passed"] and result["comparison"]["metrics"]["correctness"]["cases"] == 3
    assert chidu_json(*compare)["metrics"]["correctness"]["delta"] == 0
    chidu_cli(*RUN, "--baseline", FILE)
    before, after = (Archive.model_validate_json(it).trials for it in (WRITTEN, Path(FILE).read_bytes()))
    assert [(it.case, it.output) for it in after] == [(it.case, it.output) for it in before]


def test_python_gives_it_too():
    report = chidu.evaluate("cases.jsonl", "bot.py:answer", judge="rules")
    for call in (
        lambda: chidu.gate(report, baseline=Path(FILE)),
        lambda: chidu.compare(FILE, report),
        lambda: chidu.evaluate("cases.jsonl", "bot.py:answer", judge="rules", baseline=FILE),
    ):
        with pytest.raises(chidu.ChiduError, match="scored by another version of the judge rules") as refusal:
            call()
        assert command_in(str(refusal.value)) == COMMAND


def test_pytest_gives_it_too():
    write("pytest.ini", "[pytest]\n"), write("test_bot.py", TEST)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--assert=plain", "-p", "chidu", "-rN"]
    command += ["--chidu-baseline", FILE, "--chidu-name", "pr"]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180).stdout
    assert "scored by another version of the judge rules" in shown and command_in(shown) == COMMAND
    follow(shown)
    assert "3 passed" in subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180).stdout
    assert chidu.gate("pr", baseline=FILE).passed


@pytest.mark.parametrize("by_llm", [False, True])
def test_the_command_carries_the_runs_judge_and_pass_marks(by_llm, stand_in):
    chidu_cli(*RUN, "--name", "pr", "--pass-mark", "faithfulness=0.5", *stand_in.flags * by_llm)
    follow(chidu_cli("gate", "pr", "--baseline", FILE, expect=2).stderr)
    assert chidu.gate("pr", baseline=FILE).passed


def test_where_the_baseline_is_up_to_date_the_other_run_is_the_one_to_rescore():
    chidu.evaluate("cases.jsonl", "bot.py:answer", judge="rules").save("new.json")
    message = chidu_cli("compare", "new.json", FILE, expect=2).stderr
    assert "The run 'main' was scored by another version" in message and command_in(message) == COMMAND


def test_a_stored_baseline_is_rescored_under_a_name_that_the_message_gives():
    run_of("base", range(3), 3, db="my store.db"), run_of("pr", range(3), 3, "rules", db="my store.db")
    message = chidu_cli("gate", "pr", "--baseline", "base", "--db", "my store.db", expect=2).stderr
    follow(message)
    name = f"base-rescored-{RulesJudge().fingerprint[:6]}"
    assert f"as {name!r}" in message and chidu.gate("pr", baseline=name, db="my store.db").passed


def test_a_judge_that_only_python_can_name_gets_a_line_of_python():
    report = chidu.evaluate("cases.jsonl", "bot.py:answer", judge=LiteralJudge())
    with pytest.raises(chidu.ChiduError) as refusal:
        chidu.gate(report, baseline=FILE)
    exec(command_in(str(refusal.value)), {"chidu": chidu, "judge": LiteralJudge()})
    assert chidu.gate(report, baseline=FILE).passed


def test_a_cascade_is_named_by_its_model_and_a_usual_address_is_left_out():
    name, address = "local (cascade 0.15), then ollama/qwen", "http://localhost:11434/v1"
    judge = JudgeIdentity(name=name, fingerprint="new", endpoint=address, cascade=0.15)
    advice = rescoring_advice(FILE, open_run(FILE, None), judge, None).en
    assert command_in(advice) == COMMAND.replace("rules", "ollama/qwen --judge-cascade 0.15")
