"""A case that was added from a trace outlives changes to the file that its dataset came from."""

import shlex

import pytest
from support import LiteralJudge, chidu_cli, write

import chidu

FILE = "data/QA set.csv"


def traced(question):
    @chidu.trace
    def answer(question):
        return chidu.current_trace_id()

    trace_id = answer(question)
    chidu.get_trace(trace_id)
    return trace_id


def run(data):
    return chidu.evaluate(data, lambda question: "x", judge=LiteralJudge(), metrics=["correctness"])


def references_in(data):
    return {it.trial.question: it.trial.references for it in run(data)}


def left_out(notes):
    return next((note for note in notes if note.startswith("Left out")), "")


@pytest.mark.parametrize(
    ("before", "after"), [("reference", "reference"), ("answer", "reference"), ("reference", "answer")]
)
def test_it_is_named_and_kept_until_the_file_has_it(before, after):
    run(write(FILE, f"question,{before}\nOld?,Yes\n"))
    chidu.add_to_dataset(traced("Weight?"), FILE, reference="3.2 kg")
    assert "“Weight?”" in left_out(run(FILE).notes)

    write(FILE, f"question,{after}\nOld?,Yes\nNew?,No\n")
    for report in (run(FILE), run(FILE), chidu.check_dataset(FILE)):
        assert left_out(report.notes).endswith("chidu run 'QA set.csv@4'")
    assert list(references_in(FILE)) == ["Old?", "New?"]
    assert references_in("QA set.csv@4") == {"Old?": ("Yes",), "New?": ("No",), "Weight?": ("3.2 kg",)}

    write(FILE, f"question,{after}\nOld?,Yes\nWeight?,3200 g\n")
    assert "QA set.csv" not in str(run(FILE).notes)


def test_a_correction_stands_until_the_file_gives_another_answer(engine):
    run(write(FILE, "id,question,reference\n1,Old?,Yes\n"))
    chidu.add_to_dataset(traced("Old?"), FILE, reference="No", replace=True)
    assert "“Old?”" in left_out(run(write(FILE, "id,question,reference\n1,New?,Yes\n2,Old?,Yes\n")).notes)
    assert {it.trial.case.id: it.trial.references for it in run("QA set.csv@4")} == {"1": ("Yes",), "2": ("No",)}
    assert not left_out(run(write(FILE, "id,question,reference\n2,Old?,Never\n")).notes)


def test_a_row_that_takes_its_id_does_not_replace_it():
    run(write(FILE, "id,question,reference\n1,Old?,Yes\n"))
    chidu.add_to_dataset(traced("Old?"), FILE)
    run(write(FILE, "id,question,reference\n1,New?,No\n"))
    assert references_in("QA set.csv@4") == {"New?": ("No",), "Old?": ("Yes",)}


def test_adding_says_how_to_run_with_it_and_importing_lets_it_go():
    run(write(FILE, "question,reference\nOld?,Yes\n"))
    said = chidu_cli("trace", "add", traced("Weight?"), "--dataset", FILE, "--reference", "3.2 kg").stdout
    assert f"never edits {FILE}" in said
    assert "Weight?" in references_in(*shlex.split(said.rpartition("chidu run ")[2]))

    imported = chidu_cli("dataset", "import", FILE, "--name", "QA set.csv")
    assert "“Weight?”. QA set.csv@2 still has them" in imported.stderr
    assert "QA set.csv" not in str(run(FILE).notes)
