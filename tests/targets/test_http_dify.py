import functools

import mock_platforms as platforms
import pytest
from mock_platforms import ANSWER, CHUNK, KNOWLEDGE, Reply, dify_event, dify_node, dify_workflow, sse

import chidu
from chidu.models.base import digest
from chidu.models.trial import Usage
from chidu.targets.http.endpoint import fingerprint

mock_app = platforms.mock_app
CHUNKS = (chidu.Context(text=CHUNK, id="c1", score=0.9),)
WORKFLOW = {"preset": "dify", "input": "question"}
SAID, END = {"event": "message", "answer": ANSWER}, {"event": "message_end", "metadata": {"retriever_resources": []}}


def giving(**outputs):
    return functools.partial(dify_workflow, outputs=outputs)


def steps_of(output):
    return [it.content for it in output.transcript if it.role == "tool"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        (dify_workflow, WORKFLOW),
        (giving(reply=ANSWER, score=3), WORKFLOW | {"path": "/v1/workflows/run"}),
        (giving(reply=ANSWER, topic="保修"), WORKFLOW | {"path": "/v1", "output": "reply"}),
        (
            dify_workflow,
            {
                "preset": "dify",
                "path": "/v1/workflows/run",
                "request": {"inputs": {"question": "{{question}}"}},
                "answer": "data.outputs.text",
            },
        ),
    ],
)
def test_a_workflow(mock_app, reply, settings, stream):
    output = mock_app.trial(reply, stream=stream, **settings).output
    (request,) = mock_app.requests
    assert (request.path, request.body["inputs"]) == ("/v1/workflows/run", {"question": "保修多久？"})
    assert (output.answer, output.contexts, output.reasoning) == (ANSWER, *((CHUNKS, "嗯") if stream else (None, "")))
    assert output.usage == (Usage(input_tokens=30, output_tokens=5, cost=0.002) if stream else Usage(input_tokens=35))


def test_a_workflow_takes_other_inputs_and_may_pass_on_its_chunks(mock_app):
    settings = WORKFLOW | {"request": {"inputs": {"tier": "gold"}}, "stream": False, "path": "/v1/workflows/7/run"}
    trial = mock_app.trial(giving(text=ANSWER, found=KNOWLEDGE), **settings)
    assert (trial.answer, trial.contexts) == (ANSWER, CHUNKS)
    assert mock_app.bodies[0]["inputs"] == {"tier": "gold", "question": "保修多久？"}


def test_a_text_generator(mock_app):
    trial = mock_app.trial(sse(SAID, END), path="/v1/completion-messages", **WORKFLOW)
    assert trial.answer == ANSWER
    assert mock_app.bodies == [{"inputs": {"question": "保修多久？"}, "user": "chidu", "response_mode": "streaming"}]


@pytest.mark.parametrize(
    ("reply", "settings", "message"),
    [
        (dify_workflow, {"preset": "dify"}, "not_chat_app.*/v1/workflows/run.*--target-input"),
        (platforms.dify, WORKFLOW, "not_workflow_app.*/v1/chat-messages"),
        (dify_workflow, WORKFLOW | {"input": "query"}, "--target-input question"),
        (
            functools.partial(dify_workflow, required=False),
            WORKFLOW | {"input": "query"},
            "no input variable query.*It has: question.\n.*--target-input",
        ),
        (giving(reply=ANSWER, topic="保修"), WORKFLOW, "are: reply, topic.*--target-output"),
        (giving(reply=None, topic="保修"), WORKFLOW, "are: reply, topic.*--target-output"),
        (dify_workflow, WORKFLOW | {"output": "reply"}, "no output reply.*are: text"),
        (
            Reply({"code": "invalid_param", "message": "tier is required in input form"}, 400),
            {"preset": "dify"},
            '--target-request \'{"inputs": {"tier": "..."}}\'.$',
        ),
    ],
)
def test_a_wrong_route_or_variable_stops_the_run(mock_app, reply, settings, message):
    with pytest.raises(chidu.ChiduError, match=f"(?s){message}"):
        mock_app.trial(reply, **settings)


def test_a_wrong_optional_variable_is_found_without_a_stream(mock_app):
    mock_app.pages["/v1/parameters"] = {"user_input_form": [{"paragraph": {"variable": "question"}}]}
    reply = functools.partial(dify_workflow, required=False)
    with pytest.raises(chidu.ChiduError, match=r"no input variable query.*It has: question"):
        mock_app.trial(reply, stream=False, **WORKFLOW | {"input": "query"})
    assert not mock_app.requests
    assert mock_app.trial(reply, stream=False, **WORKFLOW).answer == ANSWER


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply({"message": "question in input form must be less than 48 characters"}, 400), "48 characters"),
        (giving(text=None), "text was null"),
        (sse(dify_event("text_chunk", text="整机")), "before its last event"),
    ],
)
def test_one_cases_failure_does_not_stop_a_workflows_run(mock_app, reply, cause):
    assert cause in mock_app.trial(reply, **WORKFLOW).error.message


@pytest.mark.parametrize(
    ("path", "settings", "message"),
    [
        ("", {"input": "q"}, "target_input is for a Dify workflow"),
        ("", {"preset": "fastgpt", "output": "a"}, "target_output is for a Dify workflow"),
        ("/v1/chat-messages", WORKFLOW, "target_input is for a Dify workflow"),
        ("/v1/completion-messages", WORKFLOW | {"output": "a"}, "target_output is for a Dify workflow"),
        ("/v1/workflows/run", {"preset": "dify"}, "--target-input VARIABLE"),
        ("/v1/workflows/run", {"preset": "dify", "request": {"query": "{{question}}"}}, "--target-input VARIABLE"),
        ("", WORKFLOW | {"output": "a", "answer": "data"}, "Keep one"),
        ("", WORKFLOW | {"request": {"inputs": None}}, "must be a JSON object"),
    ],
)
def test_variables_are_refused_where_they_do_not_apply(path, settings, message):
    with pytest.raises(chidu.ChiduError, match=message):
        chidu.HttpTarget(f"http://127.0.0.1{path}", **settings)


def test_only_a_target_that_names_variables_has_them_in_its_fingerprint():
    variants = ({"preset": "dify"}, WORKFLOW, WORKFLOW | {"input": "q"}, WORKFLOW | {"output": "a"})
    prints = [fingerprint(chidu.HttpTarget("http://127.0.0.1", **it)) for it in variants]
    assert (prints[0], len(set(prints))) == (digest("dify", None, {}, [], True, False), 4)


@pytest.mark.parametrize("settings", [{"preset": "dify"}, WORKFLOW])
@pytest.mark.parametrize(
    ("kind", "run", "cause"),
    [
        ("workflow_finished", {"status": "stopped"}, "status is stopped"),
        ("workflow_finished", {"status": "failed", "error": "Node timed out"}, "Node timed out"),
        ("workflow_paused", {"status": "paused"}, "paused for a person"),
    ],
)
def test_an_unfinished_run_is_an_app_error(mock_app, settings, kind, run, cause):
    run = run | {"outputs": {"text": "整机"}}
    for reply in (sse(SAID, dify_event(kind, **run), END), {"data": run}):
        assert cause in mock_app.trial(reply, **settings).error.message


def test_a_failure_that_the_workflow_caught_is_scored(mock_app):
    failed = dify_node("knowledge-retrieval", status="exception", error="timeout")
    reply = sse(failed, SAID, dify_event("workflow_finished", status="partial-succeeded"), END)
    trial = mock_app.trial(reply, preset="dify")
    assert (trial.answer, trial.contexts) == (ANSWER, ())


@pytest.mark.parametrize(
    ("events", "contexts", "cited_nothing"),
    [
        ([END], None, True),
        ([{"event": "message_end", "metadata": {}}], None, True),
        ([{"event": "message_end", "metadata": {"annotation_reply": {"id": "a"}}}], None, False),
        ([dify_node("knowledge-retrieval", outputs={"result": []}), END], (), False),
        ([dify_node("knowledge-retrieval", outputs={"result": KNOWLEDGE}), END], CHUNKS, False),
    ],
)
def test_an_empty_list_of_citations(mock_app, events, contexts, cited_nothing):
    output = mock_app.trial(sse(SAID, *events), preset="dify").output
    assert (output.contexts, output.cited_nothing) == (contexts, cited_nothing)


@pytest.mark.parametrize(
    "reply",
    [
        sse(*(dify_event("reasoning_chunk", node_id="1", reasoning=it) for it in "三年？"), SAID, END),
        sse(dify_node("llm", outputs={"reasoning_content": "三年？"}), SAID, END),
        {"answer": ANSWER, "metadata": {"reasoning": {"1": "三年？"}}},
        sse(SAID | {"answer": "<details open><summary>Thinking...</summary>三年？</details>"}, SAID, END),
    ],
)
def test_thinking_is_kept_apart(mock_app, reply):
    output = mock_app.trial(reply, preset="dify").output
    assert (output.answer, output.reasoning) == (ANSWER, "三年？")


def test_a_tool_called_twice_has_only_the_last_calls_arguments(mock_app):
    thought = {
        "event": "agent_thought",
        "tool": "order;stock;order",
        "tool_input": '{"order": {"id": 8}, "stock": {"sku": "A"}}',
        "observation": '{"order": "sent"}',
    }
    output = mock_app.trial(sse(thought, SAID, END), preset="dify").output
    assert [it.arguments for it in output.tool_calls] == [{}, {"sku": "A"}, {"id": 8}]
    assert ["→" in it for it in steps_of(output)] == [False, False, True]


def test_tool_nodes_and_agent_logs_are_calls(mock_app):
    def logged(key, name, round_id, data):
        log = functools.partial(dify_event, "agent_log", id=key, label=f"CALL {name}", parent_id=round_id)
        return log(status="start", data={}), log(status="success", data=data)

    def by_function(number):
        return {"tool_call_name": "order", "tool_call_input": {"id": number}, "tool_response": f"sent {number}"}

    reply = sse(
        *(dify_event("node_started", id=it, node_type="tool", title=it) for it in ("stock", "price")),
        dify_node("tool", id="price", title="price", inputs={"sku": 1}, status="exception", error="down"),
        dify_event("node_retry", id="stock", node_type="tool", title="stock"),
        dify_node("tool", id="stock", title="stock", inputs={"sku": 1}, outputs={"text": "", "json": [{"left": 3}]}),
        *logged("a", "order", "r1", {"output": by_function(7)}),
        *logged("b", "order", "r1", {"output": by_function(8)}),
        dify_event("agent_log", id="r1", label="ROUND 1", data={"output": {"tool_responses": [by_function(7)]}}),
        *logged("c", "refund", "r2", {"tool_name": "refund", "tool_call_args": {"id": 8}, "output": "done"}),
        SAID,
        END,
    )
    output = mock_app.trial(reply, preset="dify").output
    assert steps_of(output) == [
        'stock(sku=1) → [{"left": 3}]',
        "price(sku=1) → down",
        "order(id=7) → sent 7",
        "order(id=8) → sent 8",
        "refund(id=8) → done",
    ]
    assert [it.parallel for it in output.tool_calls] == [False, True, False, True, False]
