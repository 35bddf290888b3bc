import json
import re

import pytest
from support import LiteralJudge, chidu_cli, numbered_cases

import chidu


@pytest.fixture
def trace_id():
    chidu.configure_tracing(project="shop")
    search = chidu.trace(kind="retriever")(lambda question: ["The tent weighs 3.2 kg."])

    @chidu.trace
    def answer(question):
        search(question)
        chidu.feedback(chidu.current_trace_id(), 1, name="helpfulness")
        return "It is light."

    answer("Weight?")
    return chidu.search_traces().items[0].id


def test_a_misspelt_name_is_not_taken_for_all_being_well(trace_id):
    assert "No trace matches" in chidu_cli("trace", "list", "--score", "helpfulness<1", "--project", "shop").stdout
    said = chidu_cli("trace", "list", "--score", "helpfullness<1", "--project", "x").stdout
    assert "No trace has a score named 'helpfullness'. Did you mean 'helpfulness'?" in said
    assert "No trace is in a project named 'x'. There are: shop." in said
    as_json = chidu_cli("trace", "list", "--score", "helpfullness<1", "--json")
    assert (json.loads(as_json.stdout), "Did you mean" in as_json.stderr) == ({"items": [], "total": 0}, True)


def test_a_narrow_list_tells_an_apps_traces_from_a_runs(trace_id, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    chidu.evaluate(numbered_cases(1), lambda question: "x", judge=LiteralJudge())
    said = chidu_cli("trace", "list").stdout
    assert re.findall(r"^\d\d-\d\d [\d:]{8} · (\w+)", said, re.MULTILINE) == ["experiments", "shop"]
    assert trace_id in said
    assert "add --project with one of: shop" in said


def test_a_trace_is_shown_with_its_chunks(trace_id):
    assert re.search(r"Chunk 1 +The tent weighs 3\.2 kg", chidu_cli("trace", "show", trace_id).stdout)
