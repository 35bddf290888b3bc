import mock_platforms as platforms
import pytest
from mock_platforms import ANSWER, CHUNK, Reply, completion, delta, sse

import chidu

mock_app = platforms.mock_app
DETAIL = "/api/core/dataset/data/detail?id="
SEARCH = {"moduleType": "datasetSearchNode", "quoteList": [{"id": "c1", "q": CHUNK}]}
BARE_SEARCH = SEARCH | {"quoteList": [{"id": "c1"}, {"id": "c2"}]}
FAILED = {"moduleType": "chatNode", "errorText": "quota"}


def replies(*nodes):
    """The same run: whole, streamed, and streamed by the v2 route."""
    said, done = ("answer", delta(content=ANSWER)), ("answer", "[DONE]")
    return (
        completion(ANSWER) | {"responseData": nodes},
        sse(said, ("flowResponses", nodes), done),
        sse(said, *(("flowNodeResponse", it) for it in nodes), done),
    )


@pytest.mark.parametrize(
    "key", ["childrenResponses", "pluginDetail", "toolDetail", "loopDetail", "parallelDetail", "loopRunDetail"]
)
def test_chunks_and_tokens_of_nested_nodes(mock_app, key):
    for reply in replies({key: [{key: [SEARCH, {"inputTokens": 30, "outputTokens": 5}]}]}):
        output = mock_app.trial(reply, preset="fastgpt").output
        assert (output.contexts, output.usage.output_tokens) == ((chidu.Context(text=CHUNK, id="c1"),), 5)
    assert not mock_app.lookups


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (FAILED, "quota"),
        ({"moduleType": "httpRequest468", "error": {"message": "quota"}}, "quota"),
        ({"moduleType": "loop", "loopDetail": [FAILED]}, "quota"),
        ({"moduleType": "chatNode", "finishReason": "close"}, "finishReason close"),
        (FAILED | {"errorCaptured": True}, None),
        (FAILED | {"moduleType": "tool"}, None),
        ({"moduleType": "tools", "childrenResponses": [FAILED]}, None),
        ({"moduleType": "parallelRun", "parallelDetail": [FAILED]}, None),
        ({"moduleType": "chatNode", "finishReason": "length"}, None),
    ],
)
def test_a_failure_after_some_text_is_an_app_error_unless_it_was_caught(mock_app, node, cause):
    for reply in replies(SEARCH, node):
        trial = mock_app.trial(reply, preset="fastgpt")
        assert cause in trial.error.message if cause else trial.answer == ANSWER


def test_a_workflow_may_wait_for_input_only_before_the_last_turn(mock_app):
    waiting = sse(("answer", delta(content="请选择")), ("interactive", {"interactive": {}}), ("answer", "[DONE]"))
    assert "paused" in mock_app.trial(waiting, preset="fastgpt").error.message
    turns = iter([waiting, completion(ANSWER)])
    assert mock_app.trial(lambda _: next(turns), {"script": ["你好"]}, preset="fastgpt").answer == ANSWER


def evaluated(mock_app):
    mock_app.reply = replies(BARE_SEARCH)[1]
    cases = [{"question": it, "reference": ANSWER, "relevant_ids": ["c1"]} for it in ("保修多久？", "保修几年？")]
    target = chidu.HttpTarget(mock_app.url, preset="fastgpt", api_key="app-key")
    return list(chidu.evaluate(cases, target, judge="rules", concurrency=1))


def test_text_that_the_reply_left_out_is_fetched_once(mock_app):
    mock_app.pages = {f"{DETAIL}c1": {"data": {"q": CHUNK, "a": ""}}, f"{DETAIL}c2": {"data": {"q": "问", "a": "答"}}}
    for result in evaluated(mock_app):
        assert [(it.id, it.text) for it in result.trial.contexts] == [("c1", CHUNK), ("c2", "问\n答")]
        assert result.scores["faithfulness"].value == 1
    assert [it.headers["authorization"] for it in mock_app.lookups] == ["Bearer app-key"] * 2


@pytest.mark.parametrize("refusal", [Reply({"code": 514}, 500), Reply(b"<html>", kind="text/html"), {"data": None}])
def test_without_every_text_the_chunks_keep_their_ids(mock_app, refusal):
    mock_app.pages = {f"{DETAIL}c1": {"data": {"q": CHUNK}}, f"{DETAIL}c2": refusal}
    for result in evaluated(mock_app):
        assert [(it.id, it.text) for it in result.trial.contexts] == [("c1", ""), ("c2", "")]
        assert (result.scores["hit_rate"].value, result.scores["faithfulness"].status) == (1, "skipped")
