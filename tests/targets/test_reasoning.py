"""A model's thinking is kept to be read, and is never judged as the answer. The texts are model-written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AIMessageChunk
from support import chidu_cli

import chidu
from chidu.adapters.streams import read_result
from chidu.models.reasoning import answer_start, split_reasoning

THOUGHT, FINAL = "Perhaps it is 30 euros. Let me look.", "Delivery costs 8 euros."


@pytest.mark.parametrize(
    "text",
    [
        f"<think>{THOUGHT}</think>{FINAL}",
        f"\n<THINKING>\n{THOUGHT}\n</THINKING>\n\n{FINAL}",
        f"{THOUGHT}\n</think>\n\n{FINAL}",
        f"{THOUGHT}</think>{FINAL}",
        f"{FINAL}\n<think>\n{THOUGHT}",
        f"<think>\n\n</think><think>{THOUGHT}</think>\n<answer>\n{FINAL}\n</answer>",
        f"<seed:think>{THOUGHT}</seed:think>{FINAL}",
        f"<reasoning>{THOUGHT}</reasoning>{FINAL}",
        f"&lt;think&gt;{THOUGHT}&lt;/think&gt;{FINAL}",
        f"Thinking...\n{THOUGHT}\n...done thinking.\n\n{FINAL}",
        f"◁think▷{THOUGHT}◁/think▷{FINAL}",
        f"[THINK]{THOUGHT}[/THINK]{FINAL}",
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>final<|message|>{FINAL}",
        f'<details style="padding: 4px" open>\n<summary> Thinking… </summary>{THOUGHT}</details>{FINAL}',
        f'<details type="reasoning" done="true"><summary>Thought for 3 seconds</summary>{THOUGHT}</details>\n{FINAL}',
        f"<details><summary>💭 已深度思考（用时 4 秒）</summary>{THOUGHT}</details>{FINAL}",
    ],
)
def test_thinking_in_the_text_is_moved_aside(text):
    output = chidu.Output(answer=text)
    assert (output.answer, output.reasoning) == (FINAL, THOUGHT)


@pytest.mark.parametrize(
    "text",
    [
        " As typed. ",
        "The model ends its thinking with `</think>`, then answers.",
        "It writes its thoughts between <think> and </think> tags.",
        "思考内容放在<think>和</think>之间。",
        'Strip everything up to "</think>" first.',
        "Look for the </think> tag.",
        "Start the prompt with <think> to force it.",
        "Like this:\n```\n<think>a draft</think>\n```",
        "<details><summary>Things to think about</summary>Cost.</details>",
        "<details><summary>思考题答案</summary>三个。</details>",
    ],
)
def test_an_answer_that_only_speaks_of_tags_stays_whole(text):
    assert split_reasoning(text) == (text, "")


def test_thinking_that_never_ends_leaves_an_empty_answer():
    assert split_reasoning(f"<think>{THOUGHT}") == ("", THOUGHT)


def test_a_short_thought_in_the_middle_of_a_sentence_is_removed():
    assert split_reasoning("稍等<think>是八元。</think>请问门店。") == ("稍等\n\n请问门店。", "是八元。")


def test_an_agents_thoughts_between_its_steps_are_all_removed():
    text = "<think>先查订单。</think>正在查询。<think>订单已发出，告诉用户。</think>已发货。"
    assert split_reasoning(text) == ("正在查询。\n\n已发货。", "先查订单。\n\n订单已发出，告诉用户。")


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(st.sampled_from(["<think>", "</think>", "`", "```", "\n", " ", "甲", "b", '"', "。"]), max_size=14))
def test_splitting_loses_no_word_and_splitting_again_changes_nothing(pieces):
    answer, thinking = split_reasoning(text := "".join(pieces))
    assert split_reasoning(answer) == (answer, "")
    assert [(answer + thinking).count(it) for it in "甲b"] == [text.count(it) for it in "甲b"]
    assert 0 <= answer_start(text) <= len(text)


def blocks(thinking):
    return {"role": "assistant", "content": [thinking, {"type": "text", "text": FINAL}]}


@pytest.mark.parametrize(
    "returned",
    [
        {"answer": FINAL, "reasoning": THOUGHT},
        {"choices": [{"message": {"role": "assistant", "content": FINAL, "reasoning_content": THOUGHT}}]},
        {"role": "assistant", "content": FINAL, "thinking": THOUGHT},
        AIMessage(FINAL, additional_kwargs={"reasoning_content": THOUGHT}),
        (AIMessage(f"<think>{THOUGHT}</think>{FINAL}"), ["a chunk"]),
        blocks({"type": "thinking", "thinking": THOUGHT, "signature": "x"}),
        blocks({"type": "reasoning", "text": THOUGHT}),
        blocks({"text": THOUGHT, "thought": True}),
        blocks({"type": "text", "text": THOUGHT, "phase": "commentary"}),
        {"answer": iter(["<think>", THOUGHT, "</think>", FINAL]), "contexts": ["a chunk"]},
        (iter(["<think>", THOUGHT, "</think>", FINAL]), ["a chunk"]),
        iter(
            AIMessageChunk([{"type": "text", **it}])
            for it in (
                {"text": "", "phase": "commentary", "index": 0},
                {"text": THOUGHT, "index": 0},
                {"text": FINAL, "index": 1},
            )
        ),
        blocks({"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}),
        iter(["<thi", f"nk>{THOUGHT}</th", f"ink>{FINAL}"]),
        iter([{"type": "thinking", "content": THOUGHT}, {"type": "text", "content": FINAL}]),
        iter([{"reasoning_content": THOUGHT[:8]}, {"reasoning_content": THOUGHT[8:]}, {"content": FINAL}]),
        iter([AIMessageChunk("", additional_kwargs={"reasoning_content": THOUGHT}), AIMessageChunk(FINAL)]),
    ],
)
def test_thinking_is_kept_however_a_function_returns_it(returned):
    output = read_result(returned)
    assert (output.answer, output.reasoning) == (FINAL, THOUGHT)


def test_recorded_answers_are_judged_by_their_final_words():
    asked = {"question": "What does delivery cost?", "reference": "8 euros", "contexts": [FINAL]}
    rows = [
        asked | {"id": "right", "response": f"<think>{THOUGHT}</think>{FINAL}"},
        asked | {"id": "wrong", "response": f"<think>{FINAL}</think>Delivery costs 30 euros."},
    ]
    report = chidu.evaluate(rows, judge="rules", name="r", metrics="correctness,faithfulness")
    assert [[it.value for it in result.scores.values()] for result in report.cases] == [[1, 1], [0, 0]]
    assert THOUGHT in chidu_cli("show", "r", "--case", "right").stdout


def test_earlier_turns_go_to_the_app_and_the_judge_without_their_thinking():
    heard = []

    def app(question, history):
        heard.extend(it["content"] for it in history)
        return f"<think>{THOUGHT}</think>{FINAL}"

    report = chidu.evaluate([{"turns": ["Hello", "And delivery?"]}], app, judge="rules")
    assert heard == ["Hello", FINAL]
    assert THOUGHT not in str(report.cases[0].trial.output.transcript)


def test_a_trace_is_scored_without_its_thinking():
    chidu.configure_tracing(metrics=["faithfulness"], judge="rules")
    chidu.trace(lambda question: {"answer": f"{THOUGHT}\n</think>\n{FINAL}", "contexts": [FINAL]})("How much?")
    assert chidu.flush(30)
    trace = chidu.get_trace(chidu.search_traces().items[0].id)
    assert (trace.answer, trace.reasoning, trace.scores[0].score.value) == (FINAL, THOUGHT, 1)
