import csv
from pathlib import Path

import openpyxl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from chidu.datasets.editing import diff_cases
from chidu.datasets.reading import read_cases
from chidu.datasets.values import clean
from chidu.datasets.writing import write_cases, write_table
from chidu.errors import DatasetError
from chidu.models.case import Case, CaseSet, Context, Message

AWKWARD = [
    *["=1+1", "'=1", "''-1", "'-' sign", '="007"', "@a", "-5", "007", "1.10", "1e-07", "null", "true", "~", "<<", "no"],
    *['["a", "b"]', "['cut", "[0, 1]", "[]", '{"text": "a"}', "a, b", "a|b", "a\tb", "a\nb", "a\x01b", "a\x85b"],
    *[
        "_x0041_",
        "_x0041_x0042_",
        "<r>a&b</r>",
        "```",
        "sep=;",
        "问题",
        "answer",
        "inputs",
        "reference.x",
        "Unnamed: 0",
    ],
]
TEXT = (st.sampled_from(AWKWARD) | st.text(max_size=12)).map(clean)
WORDS = TEXT.filter(bool)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | FLOATS | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)


def some(items):
    return st.lists(items, max_size=2).map(tuple)


CASES = st.builds(
    Case,
    id=WORDS,
    question=WORDS,
    references=some(WORDS),
    answer=st.none() | TEXT,
    contexts=st.none() | some(st.builds(Context, text=TEXT, id=st.none() | WORDS, score=st.none() | FLOATS)),
    reference_contexts=some(WORDS),
    relevant_ids=some(WORDS),
    history=some(st.builds(Message, role=st.sampled_from(["user", "assistant", "system", "tool"]), content=TEXT)),
    answerable=st.booleans(),
    tags=some(WORDS),
    group=st.none() | WORDS,
    metadata=st.dictionaries(TEXT, JSON, max_size=2),
)
SUFFIXES = [".csv", ".tsv", ".json", ".jsonl", ".yaml", ".xlsx"]  # The last may refuse an example.


@settings(max_examples=60)
@given(cases=st.lists(CASES, min_size=1, max_size=3, unique_by=lambda case: case.id), neutral=st.booleans())
def test_an_export_reads_back_the_same(tmp_path_factory, cases, neutral):
    """Each example goes through every format, since drawing it takes longer than they do."""
    if neutral:
        cases = [case.model_copy(update={"references": ()}) for case in cases]
    for suffix in SUFFIXES:
        path = tmp_path_factory.getbasetemp() / f"export{suffix}"
        try:
            write_cases(CaseSet(cases, neutral), path)
        except DatasetError as error:
            assume("a workbook cannot hold" not in str(error))
            raise
        back = read_cases(path)
        assert list(back.cases) == cases, suffix
        assert back.answers_may_be_references is neutral, suffix
        assert diff_cases(cases, back.cases).unchanged == len(cases), suffix


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_awkward_text_survives_in_every_field(read, suffix):
    cases = [
        Case(id=t, question=t, references=(t,), answer=t, contexts=(Context(text=t),), tags=(t,), metadata={t: t})
        for t in AWKWARD
    ] + [Case(id="no question", answer="So", contexts=(Context(id="1"),))]
    write_cases(CaseSet(cases), f"a{suffix}")
    assert read(f"a{suffix}") == cases


def test_a_table_is_plain_enough_to_edit():
    case = Case(id="1", question="内部？", references=("是",), tags=("a", "b"), metadata={"来源": "手册"})
    write_cases(CaseSet([case]), "a.csv")
    text = '"id","question","reference","tags","来源"\r\n"1","内部？","是","a, b","手册"\r\n'
    assert Path("a.csv").read_bytes() == text.encode("utf-8-sig")


def test_no_cell_becomes_a_formula():
    risky = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", "{=1}"]
    for name in ("a.csv", "a.xlsx"):
        write_table(name, risky, [risky])
    with Path("a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [[*(f"'{cell}" for cell in risky[:-1]), "{=1}"]] * 2
    assert {cell.data_type for row in openpyxl.load_workbook("a.xlsx").active for cell in row} == {"s"}


def test_numbers_stay_numbers_unless_excel_would_round_them():
    write_table("a.xlsx", list("abcdef"), [[-1, 0.5, True, None, float("nan"), 202601010000000123]])
    assert list(openpyxl.load_workbook("a.xlsx").active.values)[1] == (-1, 0.5, True, None, None, "202601010000000123")


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("cell", ["x" * 32_768, "😀" * 16_384], ids=["ascii", "emoji"])
def test_a_cell_too_long_is_refused_and_the_old_file_stays(save, name, cell):
    save(name, "old")
    with pytest.raises(DatasetError, match=r"row 3, column 'answer'.*JSON Lines"):
        write_table(name, ["answer"], [["x" * 32_767], [cell]])
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "old")]


def test_text_that_a_workbook_would_change_is_refused(read):
    write_table("a.xlsx", ["question"], [["a_x000D_\x01b"]])
    assert read("a.xlsx")[0].question == "a_x000D_\x01b"
    with pytest.raises(DatasetError, match=r"row 2.*JSON Lines"):
        write_table("a.xlsx", ["question"], [["_x0041\x01"]])


@pytest.mark.parametrize(("name", "cause"), [("a.pdf", ".jsonl"), ("nowhere/a.csv", "cannot be written")])
def test_bad_destinations(name, cause):
    with pytest.raises(DatasetError, match=cause):
        write_cases(CaseSet([Case(id="1", question="Why?")]), name)
    assert list(Path().iterdir()) == []
