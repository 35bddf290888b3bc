"""What an erasure removes and leaves, in words."""

from chidu.i18n import Phrase, first_few
from chidu.report import figures
from chidu.store.erasure import Erasure

_COUNTS = Phrase(
    "{traces:,} trace(s), with {spans:,} span(s), {scores:,} score(s), {feedback:,} piece(s) of feedback, "
    "{verdicts:,} cached verdict(s) and their search entries",
    "{traces:,} 条链路，及其 {spans:,} 个步骤、{scores:,} 项评分、{feedback:,} 条反馈、"
    "{verdicts:,} 条缓存的判定和搜索索引",
)
_WOULD_GO, _GONE = (
    Phrase("This would delete {counts}.", "将删除 {counts}。"),
    Phrase("Deleted {counts}.", "已删除 {counts}。"),
)
_NOTHING = Phrase(
    "No stored trace has that id. It has to match exactly, as it is after any mask.",
    "没有任何链路带有这个 id。id 必须完全一致；如果设置了脱敏，则以脱敏后的为准。",
)
_ALREADY_GONE = Phrase("The traces themselves are already gone.", "链路本身此前已被删除。")
_CASES_STAY = Phrase(
    "{count} case(s) were made from those traces and still hold their text. To erase them from every version and "
    "run, repeat this with the cases included (--cases):",
    "有 {count} 个用例来自这些链路，仍保留着其中的文字。如需从所有版本和运行中清除，请连同用例（--cases）再执行一次：",
)
_CASES_WOULD_GO = Phrase(
    "These {count} case(s) would be erased from every version, with their trials and labels:",
    "以下 {count} 个用例将从所有版本中清除，连同其作答记录和人工标注：",
)
_CASES_GONE = Phrase(
    "These {count} case(s) were erased from every version, with their trials and labels:",
    "以下 {count} 个用例已从所有版本中清除，连同其作答记录和人工标注：",
)
_CASE = Phrase("  {dataset}, case {id}: {question}", "  {dataset}，用例 {id}：{question}")
_ONLY_LINKED = Phrase(
    "  {dataset}, case {id}: it was there before, so it stays, without its link and the traced answer. Check its "
    "reference yourself",
    "  {dataset}，用例 {id}：该用例原本就存在，会保留，只清除链路关联和线上回答。请自行检查其参考答案",
)
_RUNS = Phrase(
    "These runs keep their own copy of an answer, until `chidu delete` removes them: {names}",
    "以下运行各自保存着回答的副本，需用 `chidu delete` 删除：{names}",
)
_JUDGES = Phrase(
    "These aligned judges quote such a case as an example, and are not changed: {names}",
    "以下对齐过的评判器引用了这些用例作为示例，不会被改动：{names}",
)
_OTHERS = Phrase(
    "{count} more trace(s) in the same conversations name no user, and stay. Delete those by session.",
    "同一批会话中还有 {count} 条链路没有用户信息，不会被删除。请按会话删除。",
)
_FILES = Phrase(
    "Backups, exported files and other services that were sent the text are not changed.",
    "备份、已导出的文件以及收到过这些文字的其他服务不受影响。",
)
_POSTGRES = Phrase(
    "No query finds the text now, but PostgreSQL keeps deleted rows in its data files until VACUUM FULL rewrites "
    "them, and in its write-ahead log and statistics until those are replaced.",
    "这些文字已无法查询到，但 PostgreSQL 会把已删除的行留在数据文件中，直到 VACUUM FULL 重写；"
    "预写日志和统计信息中的内容则要等到被替换。",
)


def erasure_lines(erasure: Erasure) -> list[Phrase]:
    counts = _COUNTS.fill(**vars(erasure))
    is_empty = not (erasure.traces or erasure.feedback or erasure.scores)
    nothing = _ALREADY_GONE if erasure.cases else _NOTHING
    lines = [nothing if is_empty else (_GONE if erasure.done else _WOULD_GO).fill(counts=counts)]
    if erasure.cases:
        fate = _CASES_STAY if not erasure.cases_erased else _CASES_GONE if erasure.done else _CASES_WOULD_GO
        lines.append(fate.fill(count=len(erasure.cases)))
    for it in erasure.cases:
        question = figures.one_line(it.question, 60)
        lines.append((_ONLY_LINKED if it.only_linked else _CASE).fill(dataset=it.dataset, id=it.id, question=question))
    lines += [
        said.fill(names=first_few(names)) for said, names in ((_RUNS, erasure.runs), (_JUDGES, erasure.judges)) if names
    ]
    lines += [_OTHERS.fill(count=erasure.others_in_sessions)] * bool(erasure.others_in_sessions)
    if erasure.done and not (is_empty and not erasure.cases):
        lines += [*[_POSTGRES] * erasure.needs_vacuum, _FILES]
    return lines
