"""Each integration test catches a model with the fault that it is there for."""

import broken_chat_models as twins
import pytest
from broken import assert_caught, names_of
from broken_chat_models import (
    as_latin_1,
    changing,
    with_async_reply,
    with_calls,
    with_chunks,
    with_events,
    with_messages,
    with_reply,
    without_option,
    without_role,
)
from chat_models import EVERY_ABILITY
from langchain_core.messages import AIMessage, ChatMessage

from chidu.testing import ChatModelIntegrationTests

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")


def parsing_with(change):
    return changing("with_structured_output", lambda chain: chain | change)


def numbered_from_one(events):
    return [event | {"index": event["index"] + 1} if "index" in event else event for event in events]


LOSES_ASYNC_CALLS = with_async_reply(lambda reply: AIMessage(reply.content))
TWINS = {
    "test_invoke": [
        (changing("reply", lambda reply: ChatMessage(reply.content, role="assistant")), "is a ChatMessage"),
        (with_reply(content=lambda text: ""), "has no text"),
    ],
    "test_ainvoke": [(with_async_reply(lambda reply: AIMessage("")), "has no text")],
    "test_stream": [(with_chunks(lambda chunks: chunks[-1:]), "has no text")],
    "test_astream": [(twins.StreamsStringsAsync, "yields str, not AIMessageChunk")],
    "test_stream_yields_only_new_text": [
        (twins.StreamsTheTextSoFar, "each chunk repeats"),
        (with_chunks(lambda chunks: [sum(chunks[1:], chunks[0])]), "came in 1 piece"),
        (with_chunks(lambda chunks: [*chunks, sum(chunks[1:], chunks[0])]), "last chunk repeats the whole"),
    ],
    "test_stream_events_v3": [
        (with_events(lambda events: events[1:]), "open with .'content-block-start"),
        (with_events(lambda events: [events[0], *events]), "message-start comes more than once"),
        (with_events(numbered_from_one), r"numbered \[1\]"),
        (with_events(lambda events: [*events[:-2], events[-1]]), "block 0 goes .*'delta'], not"),
        (with_events(lambda events: events[:2] + events[3:]), "add up to 'lo! How.*finishes as 'Hello"),
        (changing("stream_events", list), "returned a list, not a ChatModelStream"),
    ],
    "test_astream_events_v3": [(with_events(numbered_from_one), r"numbered \[1\]")],
    "test_batch": [
        (changing("batch", lambda replies: replies[::-1]), "'banana' is missing from the reply 'purple'"),
        (changing("batch", lambda replies: replies[:-1]), "4 prompts got 3 replies"),
    ],
    "test_abatch": [(twins.ReversesAsyncBatches, "'banana' is missing from the reply 'purple'")],
    "test_conversation": [(with_messages(lambda messages: messages[:1]), "'banana' is missing from the reply 'Hello")],
    "test_earlier_turns_are_read": [
        (with_messages(lambda messages: messages[-1:]), "'banana' is missing"),
        (without_role("assistant"), "'tiger' is missing"),
    ],
    "test_consecutive_user_messages": [
        (with_messages(lambda messages: list({it["role"]: it for it in messages}.values())), "'banana' is missing")
    ],
    "test_system_message": [(without_role("system"), "'purple' is missing")],
    "test_messages_are_not_changed": [(twins.MergesTheSystemMessageInPlace, r"Be brief.\\nSay hello")],
    "test_calls_share_no_history": [(twins.KeepsHistory, "'banana' should not be")],
    "test_stop_sequence": [(without_option("stop"), "'purple' should not be")],
    "test_stop_sequence_when_streaming": [(twins.StreamsPastStop, "'purple' should not be")],
    "test_stop_sequence_is_not_kept": [
        (twins.KeepsStopSequences, "'purple' is missing from the reply 'banana tiger '")
    ],
    "test_usage": [
        (with_reply(usage_metadata=lambda usage: None), "no usage_metadata"),
        (with_reply(usage_metadata=lambda usage: usage | {"output_tokens": 0}), "not above zero"),
        (with_reply(usage_metadata=lambda usage: usage | {"total_tokens": 1}), "total is less"),
    ],
    "test_usage_is_per_call": [(twins.AddsUpUsage, "counted 43 input tokens, and then 86")],
    "test_usage_when_streaming": [(with_chunks(lambda chunks: chunks[:-1]), "no usage_metadata")],
    "test_streamed_usage_is_counted_once": [
        (with_chunks(lambda chunks: [*chunks, chunks[-1]]), r"input tokens, but \d+ when streamed"),
        (twins.StreamsRunningTotals, r"running totals: \[1, 2, 3"),
    ],
    "test_tool_call": [
        (without_option("tools"), r"calls \[\], not get_weather"),
        (with_calls(lambda call: {"id": None}), "has no id"),
        (with_calls(lambda call: {"args": {"arguments": call["args"]}}), "arguments are {'arguments'"),
    ],
    "test_tool_call_async": [(LOSES_ASYNC_CALLS, r"calls \[\], not get_weather")],
    "test_tool_call_when_streaming": [
        (twins.NamesEveryToolChunk, "calls .'get_weatherget_weather"),
        (with_chunks(lambda chunks: chunks[:1] + chunks[2:]), "could not be parsed"),
    ],
    "test_tool_call_without_arguments": [
        (with_reply(tool_calls=lambda calls: [it for it in calls if it["args"]]), r"calls \[\], not roll_dice"),
        (with_calls(lambda call: {"args": call["args"] or {"": ""}}), "arguments are {'': ''}"),
    ],
    "test_tool_call_with_chinese_arguments": [
        (with_calls(lambda call: {"args": call["args"] | {"city": as_latin_1(call["args"]["city"])}}), "'city': 'ä¹")
    ],
    "test_tool_choice_any": [(without_option("tool_choice"), r"calls \[\], not roll_dice")],
    "test_tool_choice_by_name": [(without_option("tool_choice"), "calls .'get_weather'., not roll_dice")],
    "test_tool_result": [(without_role("assistant"), "a tool result answers no tool call")],
    "test_tool_result_with_error_status": [(twins.DropsFailedResults, "'7319' is missing")],
    "test_tool_loop": [(twins.CannotResendItsOwnReply, "bytes is not JSON serializable")],
    "test_structured_output": [
        (parsing_with(lambda person: dict(person)), "is a dict, not a Person"),
        (with_calls(lambda call: {"args": call["args"] | {"age": 0}}), "age=0.*not Mira aged 34"),
    ],
    "test_structured_output_async": [(LOSES_ASYNC_CALLS, "is a NoneType, not a Person")],
    "test_structured_output_from_json_schema": [(parsing_with(lambda fields: str(fields)), "is a str, not a dict")],
    "test_structured_output_with_raw": [
        (twins.IgnoresIncludeRaw, "without raw, parsed"),
        (parsing_with(lambda result: result | {"raw": "text"}), "raw is 'text'"),
        (parsing_with(lambda result: result | {"parsing_error": ""}), "parsing_error is ''"),
    ],
    "test_json_mode": [(without_option("response_format"), "Invalid json output: Hello")],
    "test_chinese_and_emoji": [(with_reply(content=as_latin_1), "'今天天气很好' is missing from the reply 'ä»")],
    "test_chinese_and_emoji_when_streaming": [(twins.DecodesEachRead, "replacement characters")],
    "test_chinese_and_emoji_when_streaming_async": [(twins.DecodesEachRead, "replacement characters")],
    "test_callbacks": [
        (twins.InvokesWithoutCallbacks, r"heard \[\]"),
        (changing("invoke", lambda reply: AIMessage(reply.content.upper())), "on_llm_end got 'Hello.*got 'HELLO"),
    ],
    "test_callbacks_async": [(twins.EndsTheRunItself, "heard .'start', 'end', 'end'")],
    "test_callbacks_when_streaming": [(twins.ReportsTokensTwice, "on_llm_new_token got 'HelHel")],
    "test_concurrent_threads": [(twins.SharesItsReply, "is missing from the reply '(banana|tiger|window|purple)'")],
    "test_concurrent_tasks": [(twins.SharesItsReply, "is missing from the reply '(banana|tiger|window|purple)'")],
    "test_interleaved_streams": [(twins.SharesItsStream, "'banana' is missing from the reply 'baner'")],
}


@pytest.mark.parametrize("test", names_of(ChatModelIntegrationTests))
def test_each_catches_its_broken_twins(test):
    assert TWINS[test]
    for twin, seen in TWINS[test]:
        assert_caught(ChatModelIntegrationTests, test, seen, chat_model_class=twin, **EVERY_ABILITY)
