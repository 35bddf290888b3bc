import time
from dataclasses import dataclass
from pathlib import Path

import mock_platforms
import pytest
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import ConfigurableField
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from support import chidu_cli, chidu_json, write
from typing_extensions import TypedDict

import chidu
from chidu.config.params import FromFile, Unquoted, parse_grid

mock_app = mock_platforms.mock_app
CASE = [{"question": "Why?", "reference": "x"}]
RUN = ("run", "cases.csv", "--target", "bot.py:answer", "--metrics", "contains")


def answer_to(app, **params):
    (result,) = chidu.evaluate(CASE, app, params=params, metrics=["contains"])
    assert not result.trial.error, result.trial.error
    return result.trial.answer


def bot(signature):
    write("cases.csv", "question,reference\nWhy?,x\n")
    write("bot.py", f"from typing import Literal\ndef answer(question, {signature}):\n    return repr(v)\n")


@pytest.mark.parametrize(
    ("signature", "written", "passed"),
    [
        *(("v", it, eval(it)) for it in ("5", "-0.5", "1e-3", "True", "None", '"5"', "[1, 2]", '{"a": 1}')),
        *(("v", it, it) for it in ("007", "nan", "Infinity", "a=b", "简洁，礼貌", "a, b", "[draft] x", "1_000", "５")),
        ("v", "false", False),
        ("v: str", "1.10", "1.10"),
        ("v='1.0'", "1.10", "1.10"),
        ("v: 'int | None'", "null", None),
        ("v: bool", "1", True),
        ("v: Literal['1', 'b']", "1", "1"),
        ("v: 'Unknown'", "2", 2),
    ],
)
def test_a_value_arrives_typed_and_is_stored(signature, written, passed):
    bot(signature)
    run = chidu_json(*RUN, "--param", f"v={written}")
    assert (run["cases"][0]["answer"], repr(run["params"]["v"])) == (repr(passed),) * 2


@pytest.mark.parametrize(
    ("signature", "flags", "cause"),
    [
        ("v=1", ["w=2"], "takes no parameter w. It takes: v."),
        ("v=1", ["question=2"], "takes the question"),
        ("v=1, **more", ["history=2"], "passes history to the app itself"),
        ("v: int", ["v=many"], "declares v as int"),
        ("v=1", ["v=1,3"], "chidu sweep"),
        ("v=1", ["v=1", "v=3"], "chidu sweep"),
        ("v=1", ["v"], "NAME=VALUE"),
        ("v=1", ["v=@nowhere.txt"], "nowhere.txt"),
        ("v=1, api_key=''", ["api_key=abc"], "holds a secret"),
        ("v=1", ["v=use sk-0123456789abc"], "holds a secret"),
        ("v=1", ["v=postgresql://admin:sk-0123pw@db:5432/rag"], "holds a secret"),
        ("v=1", ["v=Ask it at https://h/v1?api_key=sk-0123xyz now"], "holds a secret"),
        ("v, w", ["v=1"], "'w'"),
    ],
)
def test_a_bad_parameter_is_refused_before_anything_is_stored(signature, flags, cause, monkeypatch):
    bot(signature), monkeypatch.setenv("SOME_KEY", "sk-0123456789abc")
    said = chidu_cli(*RUN, *(f"--param={it}" for it in flags), expect=2).stderr
    assert cause in said and "sk-0123" not in said and not Path(".chidu").exists()


@pytest.mark.parametrize("value", [object(), float("nan"), {1, 2}, "x" * 200_001])
def test_what_cannot_be_stored_is_refused(value):
    with pytest.raises(chidu.ChiduError, match="The parameter v"):
        answer_to(lambda question, v: "", v=value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_a_prompt_comes_from_a_file_as_people_save_it(encoding):
    prompt = "```\n你是客服。请根据资料简洁地回答用户的问题，不要编造。\n{context}\n```\n"
    bot("v"), Path("brief.txt").write_bytes(prompt.replace("\n", "\r\n").encode(encoding))
    write("chidu.toml", 'params = { v = { file = "brief.txt" } }')
    assert chidu_json(*RUN, "--name", "a")["params"] == {"v": prompt}
    assert "v=brief.txt" in chidu_cli("list").stdout
    chidu_cli(*RUN, "--name", "b", "--param", "v=2")
    assert "v brief.txt → 2" in chidu_cli("compare", "a", "b").stdout


def test_commas_part_the_values_of_a_grid_except_inside_json():
    grid = parse_grid("--param", ['a="x, y", [1,2],z , @p.txt', "b=1，2", "b=3", 'c="简洁，礼貌"'])
    assert grid["a"] == ["x, y", [1, 2], Unquoted("z"), FromFile("p.txt")]
    assert ([it.value for it in grid["b"]], grid["c"]) == ([1, 2, 3], ["简洁，礼貌"])
    for written, cause in (("k=1,,2", "empty value"), ("语气=简洁，详细", "full-width comma")):
        with pytest.raises(chidu.ChiduError, match=cause):
            parse_grid("--param", [written])


def test_pythons_own_values_arrive_as_they_were_given():
    prompt = "To reset a password: open https://example.com/reset?lang=en"
    assert answer_to(lambda question, v, p: repr(v), v={1: (2, 3)}, p=prompt) == "{1: (2, 3)}"


def test_a_run_resumes_only_with_its_parameters():
    bot("v"), write("flaky.py", "import os\ndef metric(trial):\n    return 1 / os.path.exists('.mended')\n")
    run = (*RUN[:-1], "flaky.py:metric", "--name", "a", "--param")
    chidu_cli(*run, "v=1", expect=3), write(".mended", "")
    for other in ("v=2", "v=true", "v=1.0"):
        assert "its parameters were v=1" in chidu_cli(*run, other, expect=2).stderr
    assert chidu_json(*run, "v=1")["finished"]


def test_an_app_cannot_change_the_next_calls_value():
    def app(question, stop):
        stop.append("x")
        return str(len(stop))

    report = chidu.evaluate(CASE, app, params={"stop": []}, repeats=3, metrics=["contains"])
    assert ({it.trial.answer for it in report}, report.params) == ({"1"}, {"stop": []})


def test_a_class_is_made_outside_the_time_out_and_its_failure_stops_the_run():
    class Slow:
        def __init__(self, size):
            time.sleep(0.3)
            self.size = 1 / size

        def __call__(self, question, k=1):
            return f"{self.size} {k}"

    (result,) = chidu.evaluate(CASE, Slow, params={"size": 2, "k": 3}, timeout=0.25, metrics=["contains"])
    assert result.trial.answer == "0.5 3"
    for params, cause in [
        ({"size": 0}, "ZeroDivision"),
        ({}, "cannot be made"),
        ({"size": 1, "j": 1}, "takes: size, k"),
    ]:
        with pytest.raises(chidu.ChiduError, match=cause):
            answer_to(Slow, **params)


def test_langchain_takes_configurable_fields_and_a_graph_its_context():
    prompt = PromptTemplate.from_template("A {question}").configurable_fields(template=ConfigurableField(id="wording"))
    chain = prompt | (lambda value: value.text)
    assert answer_to(chain, wording="B {question}") == "B Why?"

    assert answer_to(chain, wording=Unquoted("1.10")) == "1.10"
    other = PromptTemplate.from_template("C {question}")
    either = prompt.configurable_alternatives(ConfigurableField(id="which"), c=other) | (lambda value: value.text)
    assert answer_to(either, which=Unquoted("c")) == "C Why?"
    with pytest.raises(chidu.ChiduError, match="one of c, default, not 'typo'"):
        answer_to(either, which="typo")

    @dataclass
    class Tuning:
        k: int = 1

    class State(TypedDict):
        question: str
        answer: str

    def reply(state: State, runtime: Runtime[Tuning]):
        return {"answer": f"k is {runtime.context.k}"}

    graph = StateGraph(State, context_schema=Tuning).add_node(reply).add_edge(START, "reply").compile()
    assert answer_to(graph, k=4) == "k is 4"
    for app, known in ((chain, "wording"), (graph, "k")):
        with pytest.raises(chidu.ChiduError, match=f"no parameter size. It takes: {known}\\."):
            answer_to(app, size=1)


TEXT = "{{question}} ${HOME}"


@pytest.mark.parametrize(
    ("settings", "reply", "sent"),
    [
        ({}, {"answer": "A"}, {"question": "Why?", "k": TEXT}),
        ({"request": {"q": "{{question}}", "o": {"n": "{{params.k}}"}}}, {"answer": "A"}, {"o": {"n": TEXT}}),
        ({"preset": "openai", "request": {"k": 1}}, mock_platforms.openai, {"k": TEXT}),
        ({"preset": "dify", "request": {"inputs": {"a": 1}}}, mock_platforms.dify, {"inputs": {"a": 1, "k": TEXT}}),
        (
            {"preset": "dify", "request": {"inputs": {"a": "{{params.k}}"}}},
            mock_platforms.dify,
            {"inputs": {"a": TEXT}},
        ),
        ({"preset": "fastgpt", "api_key": "app-key"}, mock_platforms.fastgpt, {"variables": {"k": TEXT}}),
    ],
)
def test_a_url_gets_them_in_its_template_or_its_presets_inputs(mock_app, settings, reply, sent):
    mock_app.reply = reply
    answer_to(chidu.HttpTarget(mock_app.url, **settings), k=TEXT)
    assert sent.items() <= mock_app.bodies[0].items()


@pytest.mark.parametrize(
    ("settings", "params", "cause"),
    [
        ({"request": {"q": "{{question}}"}}, {"k": 1}, "takes no parameter k"),
        ({"request": {"q": "{{question}}", "n": "{{params.k}}"}}, {}, "Pass --param k="),
        ({}, {"question": "x"}, "fills in the request's question"),
        ({"preset": "openai"}, {"messages": []}, "fills in the request's messages"),
        ({"preset": "dify", "input": "q"}, {"q": 1}, "fills in the request's q"),
        ({"preset": "dify"}, {"k": 1}, "no input variable k.*It has: top_k"),
    ],
)
def test_one_that_a_url_would_not_get_is_refused_before_any_call(mock_app, settings, params, cause):
    mock_app.pages["/v1/parameters"] = {"user_input_form": [{"number": {"variable": "top_k"}}]}
    with pytest.raises(chidu.ChiduError, match=cause):
        answer_to(chidu.HttpTarget(mock_app.url, **settings), **params)
    assert not mock_app.requests
