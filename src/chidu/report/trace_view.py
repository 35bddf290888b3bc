"""Traces and conversations as documents."""

import difflib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from chidu.adapters.spans import documents_of, usage_of
from chidu.adapters.traces import TraceTree
from chidu.i18n import Language, Phrase, first_few
from chidu.models.trace import EXPERIMENTS_PROJECT, OF_FEEDBACK, Span, TraceScore, read_condition
from chidu.report import figures
from chidu.report.case_view import (
    ANSWER,
    BRIEF,
    CHUNK,
    ERROR,
    QUESTION,
    REASONING,
    chunk_fields,
    evidence_fields,
    score_line,
    text_fields,
)
from chidu.report.document import Block, Card, Cell, Column, Document, Heading, HighlightedText, Table, Text
from chidu.store import Store
from chidu.store.conversations import ConversationPage
from chidu.store.traces import TracePage, TraceSummary

_NO_SUCH_SCORE = Phrase(
    "No trace has a score named {name!r}.{others}", "没有任何链路带有名为 {name!r} 的评分。{others}"
)
_NO_SUCH_PROJECT = Phrase("No trace is in a project named {name!r}.{others}", "没有名为 {name!r} 的项目。{others}")
_CLOSE = Phrase(" Did you mean {name!r}?", "是否想写 {name!r}？")
_KNOWN = Phrase(" There are: {names}.", "现有：{names}。")
_FROM_RUNS = Phrase(
    "Those in {experiments} come from evaluation runs. For your app's alone, add --project with one of: {names}",
    "{experiments} 中的链路来自评测运行。只看线上应用的链路，请加 --project 并选择：{names}",
)

_TRACE = Phrase("Trace {id}", "链路 {id}")
_STEP_COLUMNS = [
    Phrase("Step", "步骤"),
    Phrase("Kind", "类型"),
    Phrase("Start", "开始"),
    Phrase("Time", "耗时"),
    Phrase("Result", "结果"),
]
_TOKENS = Phrase("{input} + {output} tokens", "{input} + {output} token")
_CHUNKS = Phrase("{count} chunk(s) {ids}", "{count} 个片段 {ids}")
_INPUT, _OUTPUT = Phrase("Input", "输入"), Phrase("Output", "输出")
_RUNNING = Phrase("unfinished", "未结束")
_LIST_COLUMNS = [
    Phrase("Trace, start and project", "链路、开始时间和项目"),
    Phrase("Time, cost", "耗时、成本"),
    QUESTION,
    Phrase("Scores", "评分"),
]
_SHOWN = Phrase(
    "{count} of {total}. One in full: chidu trace show ID",
    "共 {total} 条，显示 {count} 条。查看详情：chidu trace show ID",
)
_NONE_FOUND = Phrase("No trace matches.", "没有符合条件的链路。")
_TURN = Phrase("Turn {number}", "第 {number} 轮")
_CONVERSATION_COLUMNS = [
    Phrase("Session, last turn and project", "会话、最近一轮和项目"),
    Phrase("First question", "第一个问题"),
    Phrase("Turns", "轮数"),
    Phrase("Failing", "未通过"),
    Phrase("Disliked", "点踩"),
]
_CONVERSATIONS_SHOWN = Phrase(
    "{count} of {total}. One in full: chidu trace conversations SESSION",
    "共 {total} 个，显示 {count} 个。查看详情：chidu trace conversations 会话",
)
_NO_CONVERSATIONS = Phrase(
    "No conversation matches. A conversation is the traces that share a session.",
    "没有符合条件的会话。会话由 session 相同的链路组成。",
)
_BRIEF, _LONGEST_SAID, _DEEPEST_INDENT = 100, 2000, 12
_LONGEST_PROJECT = 20


def search_notes(store: Store, page: TracePage, project: str | None, scores: Sequence[str]) -> Iterator[Phrase]:
    """Yield notes that explain a trace search's results, such as an unknown score or project.

    A misspelt name finds nothing, which would otherwise read as nothing being wrong.
    """
    if not page.total:
        for name in dict.fromkeys(read_condition(condition)[0] for condition in scores):
            if not store.activity.has_score(name):
                yield _NO_SUCH_SCORE.fill(name=name, others=_instead(name, store.activity.score_names()))
        if project is not None and not store.activity.has_project(project):
            yield _NO_SUCH_PROJECT.fill(name=project, others=_instead(project, store.activity.projects()))
    is_mixed = project is None and any(it.project == EXPERIMENTS_PROJECT for it in page.items)
    if is_mixed and (own := store.activity.app_projects()):
        yield _FROM_RUNS.fill(experiments=EXPERIMENTS_PROJECT, names=first_few(own))


def _instead(name: str, known: Sequence[str]) -> Phrase | str:
    if close := difflib.get_close_matches(name, known, n=1):
        return _CLOSE.fill(name=close[0])
    return _KNOWN.fill(names=first_few(known)) if known else ""


def span_tree(tree: TraceTree, language: Language) -> Iterator[Block]:
    kinds: list[Any] = ["label", "label", "detail", "number", "prose"]
    columns = [Column(title.say(language), kind) for title, kind in zip(_STEP_COLUMNS, kinds, strict=True)]
    rows: list[list[Cell]] = []
    for depth, span in tree.walk:
        name = "  " * min(depth, _DEEPEST_INDENT) + figures.shortened(span.name or span.id, 40)
        after = (
            "" if span.start is None or tree.root.start is None else f"+{max(span.start - tree.root.start, 0):.3f} s"
        )
        took = (
            _RUNNING.say(language)
            if span.end is None or span.start is None
            else figures.duration(span.end - span.start)
        )
        rows.append([name, span.kind or "", after, took, _result(span, language)])
    yield from (Heading(_TRACE.say(language, id=tree.root.trace_id)), Table(columns, rows))


def trace_document(tree: TraceTree, scores: Sequence[TraceScore], language: Language, in_full: bool) -> Document:
    said = [(QUESTION, tree.asked[0]), (ANSWER, tree.output.answer), (REASONING, tree.output.reasoning)]
    fields = text_fields(said, language, None if in_full else _LONGEST_SAID)
    for it in scores:
        fields += [_score_field(it, language), *evidence_fields(it.score, language)]
    fields += chunk_fields(tree.output.contexts or (), language, None if in_full else BRIEF)
    labels = " ".join(f"#{tag}" for tag in tree.root.tags or ())
    blocks: list[Block] = [Card(tree.root.name or "", Text(labels, "quiet"), fields), *span_tree(tree, language)]
    blocks += (_step_card(span, language) for span in tree.spans if in_full)
    return Document("", language, blocks)


def _score_field(given: TraceScore, language: Language) -> tuple[str, Cell]:
    line = score_line(given.score, language, None)
    name = given.name + OF_FEEDBACK * (given.source == "feedback" and given.name != "feedback")
    return name, line if given.label is None else Text(f"{_as_text(given.label)}  {line.text}", line.tone)


def dialogue(
    turns: Sequence[tuple[str, Sequence[tuple[Phrase, str | None]], Sequence[TraceScore]]],
    language: Language,
    first: int,
) -> Document:
    """Each turn is its trace's id, what was said, and its scores."""
    cards = []
    for number, (trace_id, said, scores) in enumerate(turns, first):
        fields = [*text_fields(said, language, _LONGEST_SAID), *(_score_field(it, language) for it in scores)]
        cards.append(Card(_TURN.say(language, number=number), Text(trace_id, "quiet"), fields))
    return Document("", language, cards)


def conversation_list(page: ConversationPage, language: Language) -> Document:
    if not page.items:
        return Document("", language, [Text(_NO_CONVERSATIONS.say(language))])
    kinds: list[Any] = ["label", "prose", "number", "number", "number"]
    rows: list[list[Cell]] = [
        [
            HighlightedText([Text(it.session), Text(f"\n{it.last.astimezone():%m-%d %H:%M} · {it.project}", "quiet")]),
            figures.one_line(it.question, 60),
            *map(str, (it.turns, it.failing, it.disliked)),
        ]
        for it in page.items
    ]
    columns = [Column(title.say(language), kind) for title, kind in zip(_CONVERSATION_COLUMNS, kinds, strict=True)]
    shown = Text(_CONVERSATIONS_SHOWN.say(language, count=len(rows), total=page.total), "quiet")
    return Document("", language, [Table(columns, rows), shown])


def trace_list(page: TracePage, notes: Sequence[Phrase], language: Language) -> Document:
    """Build the table of traces that a search found. If there are none, the `notes` say why."""
    said = [Text(note.say(language), "quiet" if page.items else "warning") for note in notes]
    if not page.items:
        return Document("", language, said or [Text(_NONE_FOUND.say(language))])
    kinds: list[Any] = ["label", "detail", "prose", "label"]
    rows: list[list[Cell]] = [
        [
            _whereabouts(it),
            (_RUNNING.say(language) if it.latency is None else figures.duration(it.latency))
            + ("" if it.cost is None else f"\n{figures.amount(it.cost, it.currency)}"),
            figures.one_line(it.question or it.name, 60),
            "\n".join(f"{name} {figures.fraction(value)}" for name, value in it.scores.items()),
        ]
        for it in page.items
    ]
    table = Table([Column(title.say(language), kind) for title, kind in zip(_LIST_COLUMNS, kinds, strict=True)], rows)
    shown = Text(_SHOWN.say(language, count=len(rows), total=page.total), "quiet")
    return Document("", language, [table, shown, *said])


def _whereabouts(trace: TraceSummary) -> HighlightedText:
    """Put a trace's id, time and project on two lines of one cell, so that they fit a narrow terminal."""
    when = f"\n{trace.start.astimezone():%m-%d %H:%M:%S} · {figures.shortened(trace.project, _LONGEST_PROJECT)}"
    return HighlightedText([Text(f"✗ {trace.id}", "bad") if trace.error else Text(trace.id), Text(when, "quiet")])


def _result(span: Span, language: Language) -> Text:
    if span.error:
        return Text(figures.shortened(span.error.partition("\n")[0], _BRIEF), "bad")
    if (documents := documents_of(span)) is not None:
        ids = ", ".join(context.id for context in documents if context.id)
        return Text(figures.shortened(_CHUNKS.say(language, count=len(documents), ids=ids), _BRIEF))
    if usage := usage_of(span):
        return Text(
            f"{span.model or ''} {_TOKENS.say(language, input=usage.input_tokens, output=usage.output_tokens)}".strip()
        )
    return Text(figures.shortened(" ".join(_as_text(span.output)[: 4 * _BRIEF].split()), _BRIEF), "quiet")


def _step_card(span: Span, language: Language) -> Card:
    parts = [(_INPUT, span.input), (_OUTPUT, span.output), (ERROR, span.error)]
    fields: list[tuple[str, Cell]] = [(label.say(language), _as_text(it)) for label, it in parts if it is not None]
    fields += [(CHUNK.say(language, number=n), it.text or str(it.id)) for n, it in enumerate(span.documents or (), 1)]
    return Card(span.name or span.id, Text(span.kind or "", "quiet"), fields)


def _as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
