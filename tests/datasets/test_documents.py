import json

import numpy as np
import pandas as pd
import pytest
import yaml

from chidu.datasets.reading import read_cases
from chidu.models.case import Case

ROWS = [
    {"question": "保修多久？", "reference": ["一年", "12 个月"], "contexts": ["保修一年"]},
    {"question": "Why?", "reference": ["So"], "contexts": []},
]
FRAME = pd.DataFrame(ROWS)
LINES = "".join(json.dumps(row) + "\n\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[("a.json", FRAME.to_json(orient=orient)) for orient in ("records", "columns", "index", "split")],
        ("a.json", FRAME.to_json(orient="table", index=False)),
        ("a.json", json.dumps(FRAME.to_dict("list"))),
        ("a.json", json.dumps({"version": 1, "questions": ROWS})),
        ("a.json", "".join(json.dumps(row, indent=2) for row in ROWS)),
        ("a.json", LINES),
        ("a.jsonl", LINES),
        ("a.jsonl", json.dumps(ROWS, indent=2)),
        ("a.yaml", yaml.safe_dump(ROWS)),
        ("a.yml", yaml.safe_dump_all(ROWS)),
        ("a.yml", yaml.safe_dump({"cases": ROWS})),
    ],
)
def test_shapes_of_files(read, save, name, text):
    assert read(save(name, text)) == read(ROWS)


def test_shapes_in_memory(read):
    cases = read(ROWS)
    arrays = FRAME.assign(contexts=FRAME.contexts.map(np.array))
    for source in (iter(ROWS), FRAME, arrays, FRAME.set_index("question"), FRAME.to_dict("series"), cases):
        assert read(source) == cases
    assert read(ROWS[0]) == cases[:1]
    assert read(["Why?"])[0].question == "Why?"
    assert not read_cases([Case(id="1", question="Why?", answer="So")]).answers_may_be_references


def test_gaps_in_a_frame_are_blanks_and_do_not_make_floats(read, refusal):
    frame = pd.DataFrame({"question": ["A?", "B?"], "answer": [15, None], "day": pd.to_datetime(["2024-03-05", None])})
    assert [(case.answer, case.metadata) for case in read(frame)] == [("15", {"day": "2024-03-05"}), ("", {})]
    assert "dtype=str" in refusal(frame.assign(answer=[202601010000000123, None]))


@pytest.mark.parametrize("typed", ["1.10", "202601010000000123", "1e3", "15.0", "true"])
def test_json_values_stay_as_typed(read, save, typed):
    assert read(save("a.json", f'[{{"question": "Why?", "reference": {typed}}}]'))[0].references == (typed,)


@pytest.mark.parametrize("typed", ["1.10", "007", "no", "2024-03-05", "12:30", "0x1F", "None", "N/A", "True", "1_000"])
def test_yaml_values_stay_as_typed(read, save, typed):
    (case,) = read(save("a.yaml", f"- question: Why?\n  reference: {typed}\n  note: {typed}\n"))
    assert (case.references, case.metadata) == ((typed,), {"note": typed})


def test_yaml_anchors_and_merges(read, save):
    cases = read(save("a.yaml", "- &first {question: A, tags: [x]}\n- <<: *first\n  question: B\n"))
    assert [(case.question, case.tags) for case in cases] == [("A", ("x",)), ("B", ("x",))]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.jsonl", LINES + '{"question": "cut', ["line 5", "not valid JSON"]),
        ("a.jsonl", LINES + "[1]", ["line 5", "expected an object"]),
        ("a.jsonl", LINES + '{"question": "A", "question": "B"}', ["line 5", "twice"]),
        ("a.json", '[{"question": "A"},\n]', ["line 2", "comma"]),
        ("a.json", '// cases\n[{"question": "A"}]', ["line 1", "comments"]),
        ("a.json", '{"question": ["A", "B"], "reference": ["1"]}', ["differ in length"]),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), ["'train', 'test'"]),
        ("a.json", '{"data": [{"ask": "Why?"}]}', ["'ask'", "--column"]),
        ("a.json", "[]", ["no cases"]),
        ("a.json", "7", ["expected a list"]),
        ("a.yaml", "- question: A\n  question: B\n", ["line 2", "twice"]),
        ("a.yaml", "- question: A\n- reference: B\n", ["line 2", "no question"]),
        ("a.yaml", "- question: A: B\n", ["line 1", "not valid YAML"]),
        ("a.yaml", "- question: !important A\n", ["line 1", "tag"]),
        ("a.yaml", "# nothing\n", ["no cases"]),
    ],
)
def test_bad_documents(refusal, save, name, text, expected):
    message = refusal(save(name, text))
    assert [part for part in [name, *expected] if part not in message] == []


def test_many_cases_can_be_iterated_again_and_at_once():
    cases = read_cases({"id": str(number), "question": "长" * 1000} for number in range(3000)).cases
    assert [(a.id, b.id) for a, b in zip(cases, cases, strict=True)] == [(str(n), str(n)) for n in range(3000)]
