"""The names under which each field is found."""

import re
import unicodedata
from functools import lru_cache

# These leave open whether the column holds an app's answers or the right ones.
_NEUTRAL_ANSWERS = "answer a output outputs output_answer reply 答案 回答 答 回复 答复 输出 回覆 答覆 輸出"
_UNANSWERABLE = "unanswerable is_unanswerable is_impossible 不可回答 无法回答 無法回答"

_ALIASES = {
    "id": "case_id question_id query_id qid test_id sample_id example_id uid uuid "
    "编号 用例编号 用例id 问题编号 问题id 题目编号 編號 問題編號",
    "question": "questions q query queries input inputs user_input user_query user_question prompt input_question "
    "问题 问 提问 题目 问句 用户问题 用户提问 用户输入 测试问题 问题内容 标准问题 查询 输入 "
    "問題 問 提問 題目 用戶問題 使用者問題 查詢 輸入",
    "reference": "references reference_answer reference_answers reference_output reference_outputs answers "
    "expected expected_answer expected_answers expected_output expected_response expected_result "
    "ground_truth ground_truths ground_truth_answer gt gold gold_answer gold_answers golden_answer golden_answers "
    "correct_answer ideal ideal_answer "
    "标准答案 参考答案 正确答案 期望答案 预期答案 标准回答 参考回答 期望回答 预期回答 标准回复 期望回复 预期回复 "
    "期望输出 预期输出 期望结果 预期结果 标答 標準答案 參考答案 正確答案 預期答案 預期輸出",
    "reference_match": "references_match 参考答案匹配 参考答案匹配方式 答案匹配方式 參考答案匹配 參考答案匹配方式",
    "answer": f"{_NEUTRAL_ANSWERS} response actual actual_output actual_answer actual_response prediction "
    "predicted_answer generated_answer model_answer model_output model_response llm_answer llm_output llm_response "
    "bot_answer bot_response rag_answer "
    "实际回答 实际答案 实际回复 实际输出 实际结果 模型回答 模型答案 模型回复 模型输出 系统回答 系统回复 机器人回答 "
    "机器人回复 生成答案 生成回答 预测答案 ai回答 實際回答 實際答案 實際回覆 實際輸出 系統回答",
    "contexts": "context retrieved_contexts retrieved_context retrieval_context retrieval_contexts retrieved_chunks "
    "retrieved_documents retrieved_docs source_documents "
    "上下文 检索上下文 检索结果 检索内容 检索片段 检索文档 召回上下文 召回结果 召回内容 召回片段 召回文档 "
    "檢索上下文 檢索結果 檢索內容",
    "context_ids": "context_id retrieved_ids retrieved_context_ids retrieved_doc_ids retrieved_chunk_ids "
    "上下文id 检索id 检索文档id 召回id 召回文档id 檢索文檔id",
    "reference_contexts": "reference_context gold_context gold_contexts ground_truth_context ground_truth_contexts "
    "expected_context expected_contexts 参考上下文 标准上下文 参考片段 参考原文 參考上下文 標準上下文",
    "relevant_ids": "relevant_id reference_context_ids relevant_doc_ids relevant_chunk_ids gold_ids gold_doc_ids "
    "expected_ids expected_doc_ids 相关id 相关文档id 相关片段id 相关文档编号 参考文档id 相關文檔id 相關文件id",
    "history": "chat_history conversation_history 对话历史 历史对话 历史消息 聊天记录 對話歷史 歷史對話",
    "answerable": f"is_answerable 可回答 是否可回答 能否回答 {_UNANSWERABLE}",
    "tags": "tag 标签 標籤",
    "group": "group_id 分组 组别 分組 組別",
    "metadata": "additional_metadata 元数据 元數據",
    # Written by table exports, in which a blank cell cannot tell "blank" from "not recorded".
    "not_recorded": "",
}

_AGENT_ALIASES = {
    "turns": "user_turns 多轮问题 多轮提问 多輪問題",
    "messages": "conversation transcript 对话记录 對話記錄",
    "tool_calls": "tools_called actual_tools actual_tool_calls 实际工具 实际工具调用 工具调用 實際工具 工具調用",
    "expected_tools": "expected_tool expected_tool_calls expected_calls expected_actions reference_tool_calls "
    "期望工具 预期工具 期望工具调用 预期工具调用 預期工具",
    "forbidden_tools": "forbidden_tool 禁用工具 禁止工具",
    "goal": "user_goal 目标 用户目标 目標",
    # These count only in a row with a goal and no question.
    "persona": "user_persona user_description 人设 用户人设 用户画像 人設",
    "facts": "user_facts known_facts 已知信息 用户信息 事实 已知資訊",
    "max_turns": "最多轮数 最大轮数 最多輪數",
    # These gather a row a turn into one case.
    "turn": "turn_number turn_no turn_index turn_id 轮次 轮数 第几轮 对话轮次 輪次",
    "conversation_id": "session session_id dialogue_id dialog_id thread_id chat_id "
    "会话 会话id 会话编号 对话 对话id 对话编号 會話 對話編號",
}
_USERS_WORDS = "user customer user_message user_says 用户 客户 顾客 用户消息 用户发言 用户说 用戶"
_ASSISTANTS_WORDS = "assistant agent bot 助手 客服 机器人"

AGENT_FIELDS = tuple(_AGENT_ALIASES)
FIELDS = tuple(field for field in _ALIASES if field != "not_recorded")
MAIN_FIELDS = frozenset({"question", "reference", "answer", "contexts"})
UNDER = " > "
"""Joins a group's heading to each sub-heading, where these leave open which column is meant."""

_LIKE_A_QUESTION = re.compile(
    r"(?:(?:customer|user|client|visitor|employee|student|patient|test|eval|sample|example|original"
    r"|客户|顾客|用户|访客|买家|员工|学生|患者|测试|评测|原始|常见|客戶|顧客|用戶|測試)(?:['’]?s|的)?)?"
    r"(?:questions?|query|queries|[ie]nquiry|问题|提问|问句|问法|咨询|問題|提問)(?:text|asked|内容|描述|文本|內容)?(?:\(.*\))?"
)
_LIKE_A_CATEGORY = re.compile(
    r".*(?:category|categories|topic|module|intent|scenario|difficulty|questiontype"
    r"|分类|类别|模块|场景|主题|意图|难度|问题类型|分類|類別|模組|場景)(?:\(.*\))?|type|domain|类型|類型"
)

_IGNORED = re.compile(r"[\s_\-*:\u200b-\u200f\u2060\ufeff]|\((?:必填|选填|可选|required|optional)\)")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Normalise a column's name, ignoring case, width, spaces, underscores and marks such as "(required)"."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name).casefold())


def _by_name(aliases: dict[str, str]) -> dict[str, str]:
    return {fold(name): field for field, names in aliases.items() for name in (field, *names.split())}


_FIELD_BY_NAME, _AGENT_FIELD_BY_NAME = _by_name(_ALIASES), _by_name(_AGENT_ALIASES)
_SPEAKERS = _by_name({"question": _USERS_WORDS, "answer": _ASSISTANTS_WORDS})
NEUTRAL_ANSWER_NAMES = frozenset(map(fold, _NEUTRAL_ANSWERS.split()))
UNANSWERABLE_NAMES = frozenset(map(fold, _UNANSWERABLE.split()))


def field_named(name: str) -> str | None:
    # A search for the header passes whole paragraphs, which are not worth folding.
    return _FIELD_BY_NAME.get(fold(name)) if len(name) < 200 else None


def field_of_a_turn(name: str) -> str | None:
    """The field that a name stands for within one turn, where the speakers' names count too."""
    return field_named(name) or agent_field_named(name) or _SPEAKERS.get(fold(name[:200]))


def field_of_group(name: str) -> str | None:
    return field_named(name.partition(UNDER)[0]) if UNDER in name else None


def sounds_like_a_question(name: str) -> bool:
    return len(name) < 200 and bool(_LIKE_A_QUESTION.fullmatch(fold(name)))


def sounds_like_a_category(name: str) -> bool:
    return len(name) < 200 and bool(_LIKE_A_CATEGORY.fullmatch(fold(name)))


def agent_field_named(name: str) -> str | None:
    """The agent field that a column's name stands for, also after LangSmith's `inputs.` or `outputs.`."""
    return _AGENT_FIELD_BY_NAME.get(fold(name.rpartition(".")[2])) if len(name) < 200 else None
