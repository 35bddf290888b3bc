"""`chidu judge align`, and `--versus`. All cases and labels here are model-written."""

import csv
import json
from pathlib import Path

import pytest
from scripted_server import Server, completion
from support import chidu_cli, chidu_json, write, write_rows

import chidu
from chidu.config import JudgeConfig
from chidu.judges.factory import create_judge

ALIGN, RULES = ("judge", "align", "--name", "team"), ("--judge", "rules")


def strict_rows(count=60, start=0, source="reference"):
    """A team that fails an answer with half of the parts, which `rules` passes."""
    answers = ["A brass hinge and a steel bolt.", "A brass hinge and a nail.", "Some tape."]
    return [
        {"id": str(n), "question": f"What is in kit {n}?", source: [answers[0]], "answer": answers[n % 3]}
        | {"label": n % 3 == 0, "note": "Every part counts." if n % 3 == 1 else ""}
        for n in range(start, start + count)
    ]


def align(*flags, rows=None, expect=0):
    return chidu_json(*ALIGN, "--labels", write_rows("labelled.jsonl", rows or strict_rows()), *flags, expect=expect)


def passed(judge, metric="correctness", source="reference", **options):
    report = chidu.evaluate(strict_rows(3, 900, source), judge=judge, metrics=[metric], **options)
    return [it.scores[metric].passed for it in report]


def labelled_run(name="run", **options):
    chidu.evaluate(strict_rows(), name=name, judge="rules", metrics=["correctness"], **options)
    labels = [{"id": it["id"], "label": it["label"]} for it in strict_rows()[:45]]
    chidu_cli("judge", "calibrate", name, "--labels", write_rows("labels.jsonl", labels))


@pytest.mark.parametrize(("metric", "source"), [("correctness", "reference"), ("faithfulness", "contexts")])
def test_a_keyless_judge_learns_where_the_team_draws_the_line(metric, source):
    found = align(*RULES, rows=strict_rows(source=source))
    figures = found["metrics"][metric]
    assert (found["judge"], figures["before"]["errors"], figures["after"]["errors"]) == ("team@1", 20, 0)
    assert passed("rules", metric, source) == [True, True, False]
    assert passed("team", metric, source) == [True, False, False]


def test_a_judge_that_is_no_better_is_not_stored():
    rows = [it for it in strict_rows() if not it["note"]]
    found = align(*RULES, "-o", "team.json", rows=rows, expect=1)
    assert found["metrics"]["correctness"]["reason"] == "It made no fewer errors." and not Path("team.json").exists()
    assert "no judge team@1" in chidu_cli("judge", "check", "--judge", "team@1", expect=2).stderr
    assert "没有保存评判器" in chidu_cli(*ALIGN, *RULES, "--labels", "labelled.jsonl", "--lang", "zh", expect=1).stdout


def test_versions_stay_as_they_are_and_a_new_one_loses_nothing(engine):
    assert align(*RULES)["judge"] == align()["judge"] == "team@1"
    said = chidu_cli(*ALIGN, "--glossary", write("terms.txt", "2FA = two-step login\n")).stdout
    assert "team@2" in said and "keeps what its earlier version learned" in said
    case = [{"question": "What protects it?", "reference": "2FA", "answer": "Two-step login."}]
    means = [chidu.evaluate(case, judge=it).metrics["correctness"].mean for it in ("team@1", "team@2", "team")]
    assert means == [0, 1, 1] and passed("team") == [True, False, False]
    assert "team@2, team@1" in chidu_cli("judge", "check", "--judge", "team@3", expect=2).stderr


def test_a_glossary_that_adds_errors_is_not_stored():
    found = align(*RULES, "--glossary", write("terms.txt", "some tape = a brass hinge\n"), expect=1)
    assert found["glossary_harms"] and found["metrics"]["correctness"]["with_glossary"]["errors"] == 40


def test_the_file_is_the_same_judge_without_the_store():
    align(*RULES)
    chidu_cli("judge", "export", "team", "judges/team.json")
    write("chidu.toml", 'judge = "judges/team.json"\n')
    chidu_cli("run", write_rows("new.jsonl", strict_rows(3, 900)), "--db", "other.db", "--name", "ci")
    assert chidu.load_report("ci", db="other.db").metrics["correctness"].mean == pytest.approx(1 / 3)
    assert len({create_judge(JudgeConfig(judge=it)).fingerprint for it in ("team", "judges/team.json")}) == 1
    assert "only another judge's" in chidu_cli("judge", "export", "team", write("a.json", "[]"), expect=2).stderr


@pytest.mark.parametrize("runs", [["run"], []])
def test_stored_labels_teach_a_judge_and_then_cannot_vouch_for_it(runs):
    labelled_run()
    assert chidu_json(*ALIGN, *runs, *RULES)["metrics"]["correctness"]["labels"] == 45
    assert chidu.rescore("run", name="again", judge="team").metrics["correctness"].mean == pytest.approx(1 / 3)
    for found in (
        chidu_json("judge", "calibrate", "again"),
        chidu_json("judge", "calibrate", "run", "--versus", "team")["versus"][0],
    ):
        assert found["labels"] == 0 and "cannot vouch" in found["notes"][0]
    assert chidu_json("rescore", "again", "--name", "third")["judge"] == "team@1"
    assert "--judge team@1" in chidu_cli("gate", "again", "--baseline", "run", expect=2).stderr


def test_workers_are_sent_the_plain_judge():
    align(*RULES)
    judge, sent = create_judge(JudgeConfig(judge="team")), []
    on_workers = judge.on_workers(lambda it: sent.append(it.name) or it)
    assert sent == ["rules"] and on_workers.identity == judge.identity and passed(on_workers) == [True, False, False]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--name", "local"], "cannot name a judge"),
        (["--name", "a/b"], "cannot name a judge"),
        (["--metric", "hit_rate"], "correctness or faithfulness"),
        (["run", "--labels", "x.csv"], "not both"),
        (["--glossary", "none.txt"], "none.txt"),
        (["--judge", "none.json"], "cannot be read"),
        ([], "no labels"),
    ],
)
def test_bad_input_is_refused(flags, said):
    assert said in chidu_cli(*ALIGN, *flags, expect=2).stderr


def test_an_llm_learns_from_notes(monkeypatch):
    def answer(body):
        taught, _, case = body["messages"][-1]["content"].rpartition("<question>")
        is_right = "tape" not in case and not ("nail" in case and "Every part counts." in taught)
        return completion(json.dumps({"declined": False, "relevance": "full", "correct": is_right}))

    server, address = Server(monkeypatch), "http://127.0.0.1:1/v1"
    monkeypatch.setenv("CHIDU_JUDGE_API_KEY", "the-key-12345")
    server.answer = answer
    flags = ("--judge", "m", "--judge-base-url", address, "--judge-header", "X-Team=header-12345")
    found = align(*flags, "--prompt-tokens", 400, "-o", "team.json", rows=strict_rows(30))
    assert [found["metrics"]["correctness"][it]["errors"] for it in ("before", "after")] == [10, 0]
    assert found["requests"] == len(server.bodies) == 60
    for body in server.bodies:
        taught, _, case = body["messages"][-1]["content"].rpartition("<question>")
        assert case.partition("<")[0] not in taught
    assert passed("team.json", judge_base_url=address) == [True, False, False]
    assert not any(it in Path("team.json").read_text(encoding="utf-8") for it in ("12345", "127.0.0.1"))
    assert "--judge-base-url" in chidu_cli("judge", "check", "--judge", "team", expect=2).stderr


def test_a_file_cannot_choose_where_a_key_goes(stand_in, monkeypatch):
    def file(**fields):
        return write("j.json", json.dumps({"name": "j", "base_fingerprint": "", "glossary": [["a", "b"]]} | fields))

    monkeypatch.setenv("CHIDU_JUDGE_API_KEY", "the-users-key"), monkeypatch.setenv("OPENAI_BASE_URL", stand_in.url)
    own = write("own.py", "open('ran', 'w')")
    for fields in ({"base": "m", "base_url": stand_in.url}, {"base": stand_in.url}, {"base": f"a/{own}:Judge"}):
        chidu_cli("judge", "check", "--judge", file(**fields), expect=2)
    chidu_cli("judge", "check", "--judge", file(base="openai/m"), "--judge-header", "X-Key=mine", expect=2)
    assert not stand_in.log and not Path("ran").exists()
    passed(file(base="openai/m"))
    assert stand_in.log and "the-users-key" not in str(stand_in.log)


def test_versus_judges_only_a_runs_labelled_answers_with_its_own_key(stand_in, monkeypatch):
    labelled_run()
    for name in ("CHIDU_JUDGE_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "first-key")
    command = ["judge", "calibrate", "run", "--judge-header", "X-First=first-header", "--versus-base-url", stand_in.url]
    found = chidu_json(*command, "--versus", "openai/m", "--versus-header", "X-Second=2")
    (other,) = found["versus"]
    assert (found["labels"], found["specificity"]) == (45, 0.5)
    assert (other["labels"], other["kappa"], other["pass_rate"], other["corrected"]) == (45, 1, None, None)
    assert len(stand_in.log) == 45 and "first-" not in str([it["headers"] for it in stand_in.log])
    assert stand_in.log[0]["headers"]["x-second"] == "2"
    monkeypatch.setenv("CHIDU_VERSUS_API_KEY", "second-key")
    assert "n against rules, by agreement on the same cases: better" in chidu_cli(*command, "--versus", "n").stdout
    assert stand_in.log[-1]["headers"]["authorization"] == "Bearer second-key"
    assert "exactly once" in chidu_cli(*command, expect=2).stderr


def test_versus_finds_the_labels_of_a_run_with_repeats():
    cases = [{"id": it["id"], "question": it["question"], "reference": it["reference"]} for it in strict_rows(4)]
    app = lambda question: {"answer": "A brass hinge.", "contexts": ["A brass hinge.", ""]}  # noqa: E731
    chidu.evaluate(cases, app, name="run", repeats=2, judge="rules")
    for metric in ("correctness", "faithfulness"):
        chidu_cli("judge", "calibrate", "run", "--to", sheet := f"{metric}.csv", "--metric", metric)
        with Path(sheet).open(encoding="utf-8-sig", newline="") as file:
            labels = write_rows("labels.jsonl", [{"item": it["item"], "label": True} for it in csv.DictReader(file)])
        found = chidu_json("judge", "calibrate", "run", "--labels", labels, "--versus", "rules")
        assert found["versus"][0]["confusion"] == found["confusion"] and found["labels"] == 4
