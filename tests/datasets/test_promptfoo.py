"""promptfoo's tests. The cases are model-written."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.datasets.assertions import from_cell, to_assertions

CONFIG = """
prompts: ["Answer {{ask}}"]
providers: [echo]
assertionTemplates:
  quiet: {type: not-icontains, value: password}
defaultTest:
  vars: {tone: dry}
  assert: [{$ref: "#/assertionTemplates/quiet"}]
tests:
  - description: times
    vars: {ask: ["When?", "What time?"], expected: six}
    metadata: {topic: ferry}
    assert:
      - {type: contains, value: " {{ expected }}"}
      - {type: factuality, value: It leaves at six}
  - vars: {ask: "file://more/ask.txt"}
    options: {disableDefaultAsserts: true}
    assert:
      - {type: equals, value: "{{ ask | upper }}"}
      - {type: is-json, transform: output.trim()}
  - file://more/*.csv
scenarios:
  - config: [{vars: {city: Oslo}}]
    tests: [{vars: {ask: "Is {{city}} far?"}}]
"""


def shown(case):
    return [str(it) for it in case.assertions]


def test_a_whole_config(read, save):
    Path("more").mkdir()
    save("more/ask.txt", "Who?\n")
    save("more/a.csv", "ask,__expected\nWhere?,Pier 2\n")
    cases = read(save("promptfooconfig.yaml", CONFIG), columns={"tags": "metadata.topic"})
    assert [it.question for it in cases] == ["When?", "What time?", "Who?", "Where?", "Is Oslo far?"]
    assert [it.references for it in cases] == [("It leaves at six",)] * 2 + [()] * 3
    assert shown(cases[0]) == ['not-icontains: "password"', 'contains: " six"']
    assert cases[0].metadata == {"description": "times", "expected": "six", "tone": "dry", "topic": "ferry"}
    assert cases[0].tags == ("ferry",)
    assert [it.type for it in cases[2].assertions] == ["equals+template", "is-json+transform"]
    assert shown(cases[3]) == ['not-icontains: "password"', 'equals: "Pier 2"']


def test_a_table(read, save):
    table = "text,__Expected1,__expected2,__description,__metadata:kinds[]\n"
    table += 'When?,"contains-any: six, 6",similar(0.8): at six,times,"a\\,b,c"\nWho?,factuality: Ada,note: hi,,\n'
    first, second = read(save("tests.csv", table))
    assert (first.question, first.references) == ("When?", ())
    assert shown(first) == ['contains-any: ["six", "6"]', 'similar: "at six"']
    assert first.metadata == {"description": "times", "kinds": ["a,b", "c"]}
    assert (second.references, shown(second)) == (("Ada",), ['equals: "note: hi"'])


@pytest.mark.parametrize("column", ["vars.b", "b"])
def test_a_variable_can_be_named(read, refusal, save, column):
    name = save("tests.jsonl", '{"vars": {"x": "1", "b": "When?"}, "assert": [{"type": "is-json"}]}')
    assert "among 'x', 'b'" in refusal(name)
    assert read(name, columns={"question": column})[0].question == "When?"


@pytest.mark.parametrize("link", ["../secret.txt", "{here}/secret.txt", "../*.txt", "{here}/*.txt", "linked.txt"])
def test_nothing_outside_the_folder_is_read(refusal, save, link):
    Path("inner").mkdir()
    Path("inner/linked.txt").symlink_to(Path(save("secret.txt", "hidden")).absolute())
    tests = [{"vars": {"question": f"file://{link.format(here=Path.cwd())}"}}]
    assert "reads no others" in refusal(save("inner/tests.json", json.dumps(tests)))


def test_what_cannot_be_read_is_refused(refusal, save):
    assert "runs no code" in refusal(save("a.yaml", "tests: file://make.py:tests"))
    assert "Add vars: {question: TEXT}" in refusal(save("b.yaml", "- assert: [{type: is-json}]"))
    assert "has no type" in refusal(save("c.yaml", "- {vars: {q: x}, assert: [{value: y}]}"))
    assert "nested" in refusal(
        save("d.yaml", "loop: {$ref: '#/loop'}\ntests: [{vars: {q: x}, assert: [{$ref: '#/loop'}]}]")
    )
    assert "combinations" in refusal([{"vars": {f"v{n}": ["a", "b"] for n in range(40)}}])


@given(st.lists(st.text('ab ,"\\', min_size=1), min_size=1, max_size=3))
def test_quoted_items_of_a_cell_come_back_whole(items):
    (assertion,) = to_assertions([from_cell(f"contains-all: {', '.join(map(json.dumps, items))}")])
    assert assertion.value == items
