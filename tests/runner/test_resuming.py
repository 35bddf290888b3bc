import asyncio
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support import CHIDU, LiteralJudge, chidu_cli, chidu_json, numbered_cases, wait_until, write, write_rows

import chidu

BOT = """
import os, time
from helper import PREFIX

def answer(question):
    with open(os.environ["CALLS"], "a") as calls:
        print(question, file=calls)
    if "item 99?" in question and os.environ.get("HANG"):
        time.sleep(3600)
    return PREFIX + question.split()[-1].strip("?")
"""
RUN = ["run", "cases.jsonl", "--target", "bot.py:answer", "--judge", "rules", "--name", "v1"]


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments], check=True)


@pytest.fixture
def calls(tmp_path_factory, monkeypatch):
    """A project whose bot can hang on its last case. Gives the questions that the bot has been asked."""
    log = Path(write(tmp_path_factory.mktemp("log") / "calls", ""))
    monkeypatch.setenv("CALLS", str(log))
    write("bot.py", BOT), write("helper.py", "PREFIX = 'thing'"), write_rows("cases.jsonl", numbered_cases(100))
    return lambda: log.read_text().splitlines()


def stop_at_the_last_case(calls, how=signal.SIGKILL):
    def all_but_one_are_scored():
        return len(calls()) == 100 and chidu.load_report("v1").metrics["correctness"].scored == 99

    with subprocess.Popen(["env", "HANG=1", *CHIDU, *RUN], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(all_but_one_are_scored)
        finally:
            process.send_signal(how)
        return process.communicate()[1], process.returncode


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_with_only_what_is_missing(calls, how):
    errors, status = stop_at_the_last_case(calls, how)
    if how == signal.SIGINT:
        assert (status, "--name v1" in errors, "Traceback" in errors) == (130, True, False)
    assert "Interrupted" in chidu_cli("show", "v1").stdout

    assert chidu_json(*RUN)["metrics"]["correctness"]["scored"] == 100
    assert calls()[100:] == ["What is item 99?"]
    assert "already finished" in chidu_cli(*RUN, expect=2).stderr
    chidu_cli(*RUN, "--replace")
    assert len(calls()) == 201


def test_outside_git_an_edited_prompt_is_noticed_but_the_apps_own_output_is_not(calls, monkeypatch):
    own_log = Path(write("calls.txt", ""))
    monkeypatch.setenv("CALLS", str(own_log)), write("prompt.txt", "Be brief.")
    stop_at_the_last_case(lambda: own_log.read_text().splitlines())
    chidu_cli("list")
    write("prompt.txt", "Be kind.")
    assert "prompt.txt has changed" in chidu_cli(*RUN, expect=2).stderr
    write("prompt.txt", "Be brief.")
    assert chidu_json(*RUN)["finished"]


def test_old_answers_never_pass_as_a_changed_runs(calls):
    write("prompt.txt", "Be brief."), git("init", "-q"), git("add", "prompt.txt"), git("commit", "-qm", "start")
    write("untracked.txt", "draft"), write(".gitignore", "index/"), write("index/chunks.txt", "old")
    stop_at_the_last_case(calls)
    edits = [
        ("bot.py", "\n# edited", "bot.py has changed"),
        ("helper.py", "\n# edited", "helper.py has changed"),
        ("prompt.txt", " Be kind.", "uncommitted changes"),
        ("cases.jsonl", '{"question": "One more?"}', "the data differs"),
        ("index/chunks.txt", " and new", "pass --resume"),
        ("untracked.txt", " two", "pass --resume"),
    ]
    for file, addition, message in edits:
        before = Path(file).read_text()
        write(file, before + addition)
        refusal = chidu_cli(*RUN, expect=2).stderr
        assert message in refusal
        assert "--replace" in refusal
        write(file, before)
    assert "metrics" in chidu_cli(*RUN, "--metrics", "correctness", "--resume", expect=2).stderr
    assert len(calls()) == 100

    write("untracked.txt", "not part of the app")
    chidu_cli(*RUN, "--resume")
    assert len(calls()) == 101


def test_failed_scores_are_made_again_without_calling_the_app_or_repeating_findings():
    asked = Counter()

    def bot(question):
        asked[question] += 1
        return {"answer": "thing0", "contexts": ["thing0"]}

    options = {"name": "flaky", "repeats": 5}
    first = chidu.evaluate(numbered_cases(2), bot, judge=LiteralJudge(lambda kind, _: kind == "coverage"), **options)
    second = chidu.evaluate(numbered_cases(2), bot, judge=(judge := LiteralJudge()), **options)
    assert (first.metrics["context_recall"].failed, second.metrics["context_recall"].scored) == (10, 10)
    assert list(asked.values()) == [5, 5]
    assert set(judge.asked) == {"open", "coverage"}


def test_app_errors_are_retried_only_on_request():
    outcomes = iter([RuntimeError("down"), "thing1", "thing0"])

    def bot(question):
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    options = {"name": "x", "judge": "rules", "concurrency": 1}
    assert chidu.evaluate(numbered_cases(2), bot, **options).metrics["correctness"].mean == 0.5
    with pytest.raises(chidu.ChiduError, match="--retry-errors"):
        chidu.evaluate(numbered_cases(2), bot, **options)
    assert chidu.evaluate(numbered_cases(2), bot, retry_errors=True, **options).metrics["correctness"].mean == 1


def unfinished(target, **options):
    return chidu.evaluate(numbered_cases(1), target, name="x", judge=LiteralJudge(lambda *_: True), **options)


def test_the_same_source_with_other_settings_is_another_target():
    def make(k):
        return lambda question: f"thing{k}"

    unfinished(make(1)), unfinished(make(1))
    with pytest.raises(chidu.ChiduError, match="cannot be resumed"):
        unfinished(make(5))


def test_a_notebooks_globals_are_part_of_its_target():
    cell = {"__name__": "__main__"}
    exec("PROMPT = 'a'\ndef bot(question): return PROMPT", cell)
    unfinished(cell["bot"]), unfinished(cell["bot"])
    cell["PROMPT"] = "b"
    with pytest.raises(chidu.ChiduError, match="cannot be resumed"):
        unfinished(cell["bot"])


def test_an_object_whose_changes_cannot_be_seen_takes_resume():
    class Bot:
        def invoke(self, question):
            return "A"

    unfinished(Bot())
    with pytest.raises(chidu.ChiduError, match="pass --resume"):
        unfinished(Bot())
    assert unfinished(Bot(), resume=True).name == "x"


def test_runs_without_a_name_are_always_new():
    names = {chidu.evaluate([{"question": "q", "answer": "A"}], judge="rules").name for _ in range(3)}
    assert len(names) == 3


def test_a_run_that_was_taken_over_stops_rather_than_mix_answers():
    async def main():
        started, release, answers = asyncio.Event(), asyncio.Event(), iter(["stale", "thing0"])

        async def bot(question):
            if (answer := next(answers)) == "stale":
                started.set()
                await release.wait()
            return answer

        first = asyncio.create_task(chidu.aevaluate(numbered_cases(1), bot, name="x", judge="rules"))
        await started.wait()
        await chidu.aevaluate(numbered_cases(1), bot, name="x", judge="rules")
        release.set()
        with pytest.raises(chidu.ChiduError, match="Another process"):
            await first

    asyncio.run(main())
    assert chidu.load_report("x").cases[0].trial.answer == "thing0"
