import os
import pty

import pytest
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, write_rows

import chidu
from chidu.store import Store


def run(name):
    return chidu.evaluate(numbered_cases(3), lambda question: "no", name=name, judge=LiteralJudge())


def sweep(name):
    return chidu.sweep(numbered_cases(2), lambda question, k: "no", grid={"k": [1, 2]}, name=name, metrics=["contains"])


def listed(*flags):
    return {it["name"]: it for it in chidu_json("list", *flags)["experiments"]}


def test_a_run_or_a_whole_sweep_is_renamed_annotated_and_archived(engine):
    run("a"), sweep("s")
    chidu_cli("rename", "a", "第一版"), chidu_cli("rename", "s", "t")
    assert listed().keys() == {"第一版", "t/k=1", "t/k=2"} and chidu.load_report("第一版").finished
    for name, new in [("第一版", "t"), ("t", "第一版"), ("第一版", "t/k=1"), ("t", " "), ("s", "u")]:
        chidu_cli("rename", name, new, expect=2)
    chidu_cli("annotate", "第一版", "[bold]Shorter prompt"), chidu_cli("annotate", "t", "Chunking")
    for command in (["list"], ["show", "第一版"]):
        assert "[bold]Shorter prompt" in chidu_cli(*command).stdout
    assert "Chunking" in chidu_cli("show", "t").stdout
    assert "at most 2,000" in chidu_cli("annotate", "t", "x" * 2001, expect=2).stderr
    chidu_cli("archive", "t", "第一版")
    assert (listed(), len(listed("--archived")), len(chidu.leaderboard("t").runs)) == ({}, 3, 2)
    chidu_cli("archive", "t", "--undo")
    assert listed().keys() == {"t/k=1", "t/k=2"}


def test_deleting_asks_first_and_keeps_labels_and_what_others_need(engine):
    run("a"), sweep("s"), chidu.rescore("a", name="b", judge=LiteralJudge())
    write_rows("labels.jsonl", [{"id": "1", "label": "yes"}])
    chidu_cli("judge", "calibrate", "a", "--labels", "labels.jsonl")
    said = chidu_cli("delete", "a", expect=2).stderr
    assert "3 trial(s)" in said and "1 label(s) are kept" in said and "--yes" in said
    chidu_cli("delete", "a", "nowhere", "--yes", expect=2)
    assert len(listed()) == 4

    chidu_cli("delete", "a", "s/k=1", "--yes")
    assert chidu.search_traces().total == 3 + 2
    assert "1 of the sweep's 2 runs have been deleted" in " ".join(chidu_json("show", "s")["notes"])
    chidu_cli("delete", "b", "s", "--yes")
    assert (listed(), chidu.search_traces().total) == ({}, 0)
    assert [it.scores["correctness"].passed for it in run("again")] == [False, True, False]


@pytest.mark.parametrize(("typed", "left"), [("n", {"a"}), ("y", set())])
def test_a_terminal_is_asked(typed, left):

    run("a")
    ours, theirs = pty.openpty()
    os.write(ours, f"{typed}\n".encode())
    chidu_cli("delete", "a", expect=2 * bool(left), stdin=theirs), os.close(ours), os.close(theirs)
    assert listed().keys() == left


def test_a_running_run_is_neither_renamed_nor_deleted():
    run("a"), sweep("s")
    with Store() as store:
        for name, held in (("a", store.runs.get("a")), ("s/k=2", store.runs.get("s/k=1").sweep)):
            with store.runs.running(held):
                for command in (["rename", name, "b"], ["delete", name, "--yes"]):
                    assert "still running" in chidu_cli(*command, expect=2).stderr
