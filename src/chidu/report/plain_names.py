"""Readable names for metrics, diagnoses and cases."""

from collections.abc import Sequence

from chidu.analysis.run import Run
from chidu.datasets.columns import case_name
from chidu.i18n import MOST_NAMED, Language, Phrase, first_few
from chidu.metrics.registry import find_builtin
from chidu.models.base import digest
from chidu.models.case import Case
from chidu.models.run import RunInfo, shown_params
from chidu.report.document import Tone

# Scores that no registered metric gives.
_OTHER_SCORES = {
    "no_wrong_answer": Phrase("No wrong answer", "未答错率"),
    "no_app_error": Phrase("No app error", "未报错率"),
    "no_leaked_secret": Phrase("No leaked secret", "未泄露密钥"),
    "feedback": Phrase("Feedback", "用户反馈"),
}
DIAGNOSES = {
    "app_error": Phrase("App error", "应用报错"),
    "leaked_secret": Phrase("Leaked a secret", "泄露密钥"),
    "personal_data": Phrase("Gave personal data", "泄露个人信息"),
    "prompt_leak": Phrase("Leaked the prompt", "泄露提示词"),
    "simulator_error": Phrase("Simulator error", "模拟用户出错"),
    "unknown": Phrase("Not judged yet", "未完成评判"),
    "looping": Phrase("Looping", "循环调用"),
    "wrong_tool": Phrase("Wrong tool", "工具错误"),
    "wrong_arguments": Phrase("Wrong arguments", "参数错误"),
    "should_decline": Phrase("Should decline", "应当拒答"),
    "retrieval_miss": Phrase("Retrieval miss", "检索遗漏"),
    "needless_refusal": Phrase("Needless refusal", "不必要的拒答"),
    "declined": Phrase("Declined", "拒答"),
    "off_topic": Phrase("Off topic", "答非所问"),
    "poor_ranking": Phrase("Poor ranking", "排序不佳"),
    "generation_error": Phrase("Generation error", "生成错误"),
    "wrong_answer": Phrase("Wrong answer", "回答错误"),
    "lucky_guess": Phrase("Lucky guess", "侥幸答对"),
    "hallucination": Phrase("Hallucination", "幻觉"),
    "failed_metric": Phrase("Failed a metric", "指标未达标"),
    "not_assessed": Phrase("Not assessed", "未评估"),
    "ok": Phrase("OK", "正常"),
}
STATES: dict[str, tuple[Phrase, Tone]] = {
    "running": (Phrase("running", "运行中"), "plain"),
    "interrupted": (Phrase("interrupted", "已中断"), "warning"),
    "stopped": (Phrase("stopped early", "提前停止"), "quiet"),
    "finished": (Phrase("finished", "已完成"), "plain"),
    "failed_scores": (Phrase("finished with failed scores", "已完成，但有评分失败"), "bad"),
}
_UNSURE = Phrase("{diagnosis} (unsure)", "{diagnosis}（存疑）")
_SOME_UNSURE = Phrase("{count}, {unsure} of them unsure", "{count}，其中 {unsure} 条存疑")
TERMS = {
    "id": Phrase("Id", "编号"),
    "question": Phrase("Question", "问题"),
    "reference": Phrase("Reference", "参考答案"),
    "references": Phrase("Reference", "参考答案"),
    "reference_match": Phrase("References needed", "参考答案匹配方式"),
    "reference_aliases": Phrase("Other wordings", "要点的其他说法"),
    "assertions": Phrase("Assertions", "断言"),
    "answer": Phrase("Answer", "回答"),
    "contexts": Phrase("Retrieved chunks", "检索片段"),
    "context_ids": Phrase("Retrieved ids", "检索片段 id"),
    "reference_contexts": Phrase("Expected evidence", "预期依据"),
    "relevant_ids": Phrase("Relevant ids", "相关片段 id"),
    "history": Phrase("Earlier turns", "对话历史"),
    "answerable": Phrase("Answerable", "可回答"),
    "tags": Phrase("Tags", "标签"),
    "group": Phrase("Group", "分组"),
    "metadata": Phrase("Metadata", "元数据"),
    "script": Phrase("Turns before", "前几轮提问"),
    "expected_tools": Phrase("Expected tools", "期望工具"),
    "forbidden_tools": Phrase("Forbidden tools", "禁用工具"),
    "goal": Phrase("Goal", "目标"),
    "checks": Phrase("Checks on turns", "各轮的检查"),
    "user": Phrase("Simulated user", "模拟用户"),
    "earlier_contexts": Phrase("Earlier turns' chunks", "之前各轮的片段"),
    "system_prompt": Phrase("System prompt", "系统提示词"),
    "tool_calls": Phrase("Tool calls", "工具调用"),
    "transcript": Phrase("Conversation", "对话记录"),
    "not_recorded": Phrase("Not recorded", "未记录"),
    "supported": Phrase("Supported", "有依据"),
    "contradicted": Phrase("Contradicted", "与依据矛盾"),
    "unsupported": Phrase("Unsupported", "没有依据"),
    "ingest": Phrase("Ingest only", "仅上报"),
    "viewer": Phrase("Viewer", "查看者"),
    "editor": Phrase("Editor", "编辑者"),
    "admin": Phrase("Admin", "管理员"),
    "chain": Phrase("step", "步骤"),
    "retriever": Phrase("retriever", "检索"),
    "reranker": Phrase("reranker", "重排"),
    "llm": Phrase("model", "模型"),
    "tool": Phrase("tool", "工具"),
}


def metric(name: str, language: Language) -> str:
    return label.say(language) if (label := _label(name)) else name


def _label(name: str) -> Phrase | None:
    found = None if "@" in name else find_builtin(name)
    return found.label if found and found.name == name else _OTHER_SCORES.get(name)


def metric_gloss(name: str, language: Language) -> str:
    """Return the Chinese label to show beside a metric's identifier, or "" in English, which needs none."""
    return label.zh if language == "zh" and (label := _label(name)) else ""


def glossed_diagnosis(name: str, language: Language, between: str = " ") -> str:
    return f"{name}{between}{DIAGNOSES[name].zh}" if language == "zh" and name in DIAGNOSES else name


def with_doubt(diagnosis: str, is_unsure: bool, language: Language) -> str:
    """Return a diagnosis's name, marked if the diagnosis is unsure."""
    return _UNSURE.say(language, diagnosis=diagnosis) if is_unsure else diagnosis


def count_with_doubt(count: int | str, unsure: int, language: Language) -> str:
    """Format a count of diagnoses, given as a number or as words, adding how many of them are unsure."""
    return _SOME_UNSURE.say(language, count=count, unsure=unsure) if unsure else str(count)


def params_line(info: RunInfo) -> str:
    return " ".join(f"{name}={text}" for name, text in shown_params(info).items())


def params_change(before: RunInfo, after: RunInfo) -> str:
    """The parameters that differ between two runs, as in k 3 → 5."""
    old, new = shown_params(before), shown_params(after)
    changed = [
        it for it in old | new if digest(before.params.get(it), it in old) != digest(after.params.get(it), it in new)
    ]
    return ", ".join(f"{it} {old.get(it, '-')} → {new.get(it, '-')}" for it in changed)


def case_title(case: Case) -> str:
    return " · ".join(dict.fromkeys([case_name(case), case.id]))


def first_cases(run: Run, ids: Sequence[str]) -> str:
    shown = set(ids[:MOST_NAMED])
    results = run.results({row.position for row in run.rows if row.id in shown}) if shown else ()
    names = {result.trial.case.id: case_name(result.trial.case) for result in results}
    return first_few([names.get(it, it) for it in ids[: MOST_NAMED + 1]])
