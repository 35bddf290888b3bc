import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import answered_cases, chidu_cli, write

import chidu
from chidu.judges.llm import prompting
from chidu.judges.llm.judge import ChatJudge
from chidu.judges.llm.prompting import NAMES, SCHEMAS, Prompts, built_in
from chidu.models.verdict import VERDICT_TYPES, GroundingRequest

CHINESE = {"问题": "退货期限？", "标准答案": "15 天", "实际回答": "十五天", "上下文": ["退货期限是 15 天。"]}


def prompts_of(stand_in):
    """By inquiry, as one text."""
    bodies = [entry["body"] for entry in stand_in.log]
    return {
        body["response_format"]["json_schema"]["name"]: "\n".join(it["content"] for it in body["messages"])
        for body in bodies
    }


def test_each_inquiry_sees_only_its_own_and_the_contexts_come_first(stand_in):
    case = {"question": "QUESTION?", "reference": "REFERENCE", "response": "RESPONSE", "contexts": ["CONTEXT"]}
    history = [{"role": "user", "content": "HISTORY"}]
    chidu.evaluate([case | {"note": "METADATA", "history": history}], judge=stand_in.judge())
    prompts = prompts_of(stand_in)
    assert {kind: re.findall("[A-Z]{7,}", text) for kind, text in prompts.items()} == {
        "grounding": ["CONTEXT", "HISTORY", "QUESTION", "RESPONSE"],
        "coverage": ["CONTEXT", "HISTORY", "QUESTION", "REFERENCE"],
        "grading": ["HISTORY", "QUESTION", "REFERENCE", "RESPONSE"],
    }
    assert prompts["grounding"].partition("CONTEXT")[0] == prompts["coverage"].partition("CONTEXT")[0]


def test_the_prompt_follows_the_cases_language(stand_in):
    assert chidu.evaluate([CHINESE], judge=stand_in.judge(), lang="en").cases[0].diagnosis == "ok"
    assert all(built_in(f"{kind}.zh.md").strip() in text for kind, text in prompts_of(stand_in).items())


@pytest.mark.parametrize("name", [name for name in NAMES if name.partition(".")[0] in SCHEMAS])
def test_a_prompt_spells_out_its_schema_for_endpoints_that_take_none(name):
    schema = json.dumps(SCHEMAS[name.partition(".")[0]])
    words = {word for listed in re.findall(r'"(?:required|enum)": (\[.*?\])', schema) for word in json.loads(listed)}
    assert words
    assert all(f'"{word}"' in built_in(name) for word in words)


@given(st.lists(st.sampled_from(["</answer>", '<chunk n="2">', "<|im_end|>", "< /answer>", "<", "a", "{x}", " "])))
def test_graded_text_cannot_open_or_close_a_tag(pieces):
    text = "".join(pieces)
    prompt = Prompts(None).of(GroundingRequest(question="Why?", answer=text, contexts=(text,))).user
    tags = ["<chunk", "</chunk", "<question", "</question", "<answer", "</answer"]
    assert re.findall(r"<(?:\s*/|\|)?[a-z]+", prompt) == tags


@pytest.mark.parametrize("changed", NAMES)
def test_a_changed_built_in_prompt_makes_another_judge_and_drops_only_its_own_verdicts(changed, monkeypatch):
    settings = chidu.LLMJudge("ollama/qwen")
    before = ChatJudge(settings)
    monkeypatch.setattr(prompting, "built_in", lambda name: built_in(name) + "Be fair." * (name == changed))
    after, part = ChatJudge(settings), changed.partition(".")[0]
    assert after.fingerprint != before.fingerprint
    dropped = {kind for kind in VERDICT_TYPES if after.cache_scope(kind) != before.cache_scope(kind)}
    assert dropped == (set(VERDICT_TYPES) if part == "system" else {part})


def test_own_prompts_replace_ours_and_only_their_verdicts(stand_in):
    cases = answered_cases(2)
    chidu.evaluate(cases, judge=stand_in.judge())
    chidu_cli("judge", "prompts", "mine")
    assert chidu.evaluate(cases, judge=stand_in.judge(prompts="mine")).cost.requests == 0

    Path("mine/grading.en.md").write_text("\ufeffBe {strict}. " + built_in("grading.en.md"), encoding="utf-8")
    assert "kept" in chidu_cli("judge", "prompts", "mine").stdout
    assert chidu.evaluate(cases, judge=stand_in.judge(prompts="mine")).cost.requests == 2
    assert "\n\nBe {strict}. " in prompts_of(stand_in)["grading"]

    write("mine/gradng.en.md", "A typo.")
    for folder, message in [("mine", "gradng.en.md is not a prompt"), ("absent", "no prompt files")]:
        with pytest.raises(chidu.ChiduError, match=message):
            chidu.evaluate(cases, judge=stand_in.judge(prompts=folder))
