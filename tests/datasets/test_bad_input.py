import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from chidu.datasets import limits
from chidu.datasets.reading import SUFFIXES, read_cases
from chidu.datasets.writing import write_table
from chidu.errors import DatasetError


def test_what_is_not_a_dataset(refusal, save):
    Path("folder.csv").mkdir()
    assert "no such file" in refusal("missing.csv")
    assert "folder" in refusal(Path("folder.csv"))
    assert ".jsonl" in refusal(save("a.pdf", "text"))
    assert "Save it as .xlsx" in refusal(save("a.ods", "text"))
    assert "password" in refusal(save("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)))
    assert "no sheets" in refusal(save("a.csv", "question\nWhy?"), sheet="One")
    assert "not int" in refusal(7)
    write_table("b.xlsx", ["question"], [["Why?"]])
    assert "text file" in refusal(save("b.csv", Path("b.xlsx").read_bytes()))
    with zipfile.ZipFile("c.xlsx", "w") as archive:
        archive.writestr("word/document.xml", "<a/>")
    assert "damaged" in refusal("c.xlsx")


@pytest.mark.parametrize("limit", ["FILE_BYTES", "ROWS", "COLUMNS", "CELL_CHARACTERS", "LINE_CHARACTERS"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "question,x,y\n" + "Why?,1,2\n" * 3), ("a.jsonl", '{"question": "Why?", "x": 1, "y": 2}\n' * 3)],
)
def test_limits_of_text_files(refusal, save, monkeypatch, limit, name, text):
    monkeypatch.setattr(limits, limit, 2)
    assert "more than 2 " in refusal(save(name, text))


def test_limits_of_workbooks(refusal, monkeypatch):
    with xlsxwriter.Workbook("far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["question", "Why?"])
        sheet.write("XFD1048576", "x")
    assert "cells from A1" in refusal("far.xlsx")
    with xlsxwriter.Workbook("repeats.xlsx") as book:
        book.add_worksheet().write_column("A1", ["question", *["x" * 30_000] * 100])
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1_000_000)
    assert "characters in a sheet" in refusal("repeats.xlsx")
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10_000)
    assert "unpacked" in refusal("repeats.xlsx")


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
@pytest.mark.parametrize("depth", [100, 900, 100_000])
@pytest.mark.parametrize("template", ['[{"question": "Why?", "extra": %s}]', "%s", '{"question": %s}'])
def test_deep_nesting(refusal, save, name, depth, template):
    assert "nest" in refusal(save(name, template % ("[" * depth + "]" * depth)))


def test_cycles_and_alias_bombs(refusal, save):
    row = {"question": "Why?"}
    row["self"] = row
    assert "nested" in refusal([row])
    assert "refers to nothing" in refusal(save("a.yaml", "- &a {question: Why, self: *a}"))
    levels = "".join(f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]\n" for n in range(1, 12))
    assert "aliases" in refusal(save("a.yaml", f"- question: Why\n  l0: &l0 []\n{levels}"))


def reads_or_refuses(source):
    try:
        cases = list(read_cases(source).cases)
    except DatasetError as error:
        return bool(str(error).encode())
    return len({case.id for case in cases}) == len(cases) > 0


NAMES = st.sampled_from(
    [
        *["question", "answer", "reference", "contexts", "context_ids", "history", "tags", "metadata"],
        "inputs",
        "outputs",
        "data",
        "columns",
        "text",
        "x",
    ]
)
PIECES = st.lists(NAMES | st.sampled_from([*"[]{}(),:'\"\n\t -|&*\\1", "...", "\ud800", "问"]), max_size=25).map(
    "".join
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | PIECES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES, st.dictionaries(NAMES, VALUES, max_size=3))
def test_no_object_crashes_the_reader(document, row):
    assert reads_or_refuses([document])
    assert reads_or_refuses(row)
    assert reads_or_refuses([row | {"question": "Why?"}])


@given(
    st.sampled_from(sorted(SUFFIXES)), st.sampled_from(["", "question,contexts\n", "- question: "]), PIECES, st.binary()
)
def test_no_file_crashes_the_reader(tmp_path_factory, suffix, start, text, noise):
    path = tmp_path_factory.getbasetemp() / f"noise{suffix}"
    for content in (text.encode(errors="surrogatepass"), noise):
        path.write_bytes(start.encode() + content)
        assert reads_or_refuses(path)


def test_importing_loads_no_formats_library():
    code = "import sys, chidu.datasets; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"chardet", "yaml", "python_calamine", "xlsxwriter", "pandas"}.isdisjoint(loaded)
