"""Show one trial as a card, and an agent's calls, cost and reliability."""

from collections.abc import Iterable, Iterator

from chidu.analysis.results import Result, is_unsure
from chidu.analysis.summary import Summary
from chidu.i18n import Language, Phrase
from chidu.models.case import Context
from chidu.models.dialogue import is_a_dialogue, turns_of
from chidu.models.label import Label
from chidu.models.run import RunInfo
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.report import figures
from chidu.report.dialogue_view import dialogue_fields, message_field
from chidu.report.document import Block, Card, Cell, Column, Table, Text, Tone
from chidu.report.plain_names import case_title, glossed_diagnosis, with_doubt

_OVER_REPEATS = Phrase("Over repeats", "多次运行")
_ALL, _ANY = Phrase("All k pass (pass^k)", "k 次全过（pass^k）"), Phrase("Any passes (pass@k)", "至少一次（pass@k）")
_CASES = Phrase("Cases", "用例")
_CALLS, _EXPECTED, _GOAL = Phrase("Calls", "工具调用"), Phrase("Expected", "期望工具"), Phrase("Goal", "目标")
_PERSONA, _FACTS = Phrase("Persona", "人设"), Phrase("Facts", "已知信息")
_BRIEF = 300

QUESTION = Phrase("Question", "问题")
REFERENCE = Phrase("Reference", "参考答案")
REFERENCE_PART = Phrase("Must say", "必答要点")
ASSERTION = Phrase("Assertion", "断言")
ANSWER = Phrase("Answer", "回答")
REASONING = Phrase("Thinking", "思考过程")
ERROR = Phrase("Error", "错误")
CHUNK = Phrase("Chunk {number}", "片段 {number}")
_CHUNK_NUMBERS = Phrase("chunk {numbers}", "片段 {numbers}")
_REPEAT = Phrase("{case}, repeat {number}", "{case}，第 {number} 次")
_SKIPPED = Phrase("skipped", "跳过")
_FAILED = Phrase("failed ({kind})", "失败（{kind}）")
_UNSURE = Phrase("unsure", "存疑")
_DOUBT = Phrase(" (unsure: confidence {confidence:.0%})", "（存疑，把握 {confidence:.0%}）")
_CONFIDENCE = Phrase(" (confidence {confidence:.0%})", "（把握 {confidence:.0%}）")
LABEL, _EARLIER, _JUDGE = Phrase("Label", "人工标注"), Phrase("Earlier", "此前的标注"), Phrase("Judge", "评判器")
_A_PERSON = Phrase("a person", "未署名")
_PASSES = {
    True: Phrase("{metric} passes, says {name}.", "{metric} 通过（{name}）。"),
    False: Phrase("{metric} fails, says {name}.", "{metric} 不通过（{name}）。"),
}
_RAW = Phrase("Raw", "原始内容")
_MARKS: dict[str, tuple[str, Tone]] = {
    "supported": ("✓", "good"),
    "contradicted": ("✗", "bad"),
    "unsupported": ("?", "bad"),
}
DIAGNOSIS_TONES: dict[str, Tone] = {"ok": "good", "not_assessed": "quiet"}
BRIEF = 300
"""Characters of one field in a card that is not shown in full."""


def reliability_blocks(summary: Summary, language: Language) -> Iterator[Block]:
    """Yield the table of each metric's reliability over repeats, at the largest k. `--json` has the others."""
    rows: list[list[Cell]] = [
        [name, str(it.k), figures.rate(it.pass_all, it.low, it.high), figures.percent(it.pass_any), str(it.cases)]
        for name, metric in summary.metrics.items()
        for it in metric.reliability[-1:]
    ]
    if rows:
        numbers = [Column(title, "number") for title in ("k", *(it.say(language) for it in (_ALL, _ANY, _CASES)))]
        yield Table([Column(_OVER_REPEATS.say(language)), *numbers], rows)


def agent_fields(trial: Trial, language: Language, in_full: bool) -> Iterator[tuple[str, Cell]]:
    case, is_told_in_turns = trial.case, is_a_dialogue(trial)
    if not in_full:
        if trial.tool_calls and not is_told_in_turns:
            yield _CALLS.say(language), figures.shortened(" → ".join(call.name for call in trial.tool_calls), _BRIEF)
        return
    if case.user:
        yield from text_fields([(_PERSONA, case.user.persona), (_FACTS, "\n".join(case.user.facts))], language, None)
    elif case.goal:
        yield _GOAL.say(language), case.goal
    if case.expected_tools:
        yield _EXPECTED.say(language), "\n".join(map(str, case.expected_tools))
    if is_told_in_turns:
        return
    if trial.transcript:
        yield from (message_field(it, language, in_full) for it in trial.transcript)
    elif trial.tool_calls:
        yield _CALLS.say(language), "\n".join(map(str, trial.tool_calls))


def case_card(result: Result, info: RunInfo, language: Language, in_full: bool = False, folded: bool = False) -> Card:
    """Build the card for one trial. With `folded`, the card is brief and the rest is in a collapsed section."""
    trial = result.trial
    title = case_title(trial.case)
    if info.repeats > 1:
        title = _REPEAT.say(language, case=title, number=trial.repeat + 1)
    badge = Text(diagnosis_of(result, language), DIAGNOSIS_TONES.get(result.diagnosis, "bad"))
    fields = list(_fields(result, language, in_full))
    opening = text_fields(beside_the_dialogue(texts_of(trial), trial), language, None if in_full else BRIEF)
    more = [field for field in _fields(result, language, True) if field not in opening] if folded else []
    return Card(title, badge, fields, more, _UNSURE.say(language) if is_unsure(result) else "")


def diagnosis_of(result: Result, language: Language) -> str:
    return with_doubt(glossed_diagnosis(result.diagnosis, language), result.diagnosis_unsure, language)


def texts_of(trial: Trial) -> list[tuple[Phrase, str]]:
    return [*asked_in(trial), (ANSWER, trial.answer)]


def beside_the_dialogue(texts: Iterable[tuple[Phrase, str]], trial: Trial) -> list[tuple[Phrase, str]]:
    """The texts without those that a conversation's own lines show."""
    shown = (ANSWER, *[QUESTION] * bool(trial.case.script)) if is_a_dialogue(trial) else ()
    return [it for it in texts if it[0] not in shown]


def asked_in(trial: Trial) -> list[tuple[Phrase, str]]:
    label = REFERENCE_PART if trial.case.needs_all_references else REFERENCE
    wordings = (" / ".join([it, *trial.case.reference_aliases.get(it, ())]) for it in trial.references)
    checks = ((ASSERTION, str(it)) for it in trial.case.assertions)
    return [(_GOAL if trial.case.user else QUESTION, trial.question), *((label, text) for text in wordings), *checks]


def text_fields(
    texts: Iterable[tuple[Phrase, str | None]], language: Language, longest: int | None
) -> list[tuple[str, Cell]]:
    """Turn labelled texts into a card's fields, shortening long ones and leaving out empty ones."""
    return [(label.say(language), figures.shortened(text, longest)) for label, text in texts if text]


def chunk_text(context: Context) -> str:
    return (f"[{context.id}] " if context.id else "") + context.text


def score_line(score: Score, language: Language, longest: int | None, any_confidence: bool = False) -> Text:
    reason = figures.shortened(score.reason, longest)
    if score.status == "skipped":
        return Text(f"{_SKIPPED.say(language)}  {reason}", "quiet")
    if score.status == "failed":
        return Text(f"{_FAILED.say(language, kind=score.kind)}  {reason}", "warning")
    doubt = ""
    if score.is_unsure:
        doubt = _DOUBT.say(language, confidence=score.confidence)
    elif any_confidence and score.confidence is not None:
        doubt = _CONFIDENCE.say(language, confidence=score.confidence)
    return Text(
        f"{figures.fraction(score.value)}{doubt}  {reason}".strip(), "bad" if score.passed is False else "plain"
    )


def _fields(result: Result, language: Language, in_full: bool) -> Iterator[tuple[str, Cell]]:
    trial, longest = result.trial, None if in_full else BRIEF
    yield from text_fields(beside_the_dialogue(texts_of(trial), trial), language, longest)
    if in_full and trial.output and trial.output.reasoning:
        yield REASONING.say(language), Text(trial.output.reasoning, "quiet")
    yield from agent_fields(trial, language, in_full)
    if is_a_dialogue(trial):
        yield from dialogue_fields(result, language, in_full)
    if trial.error:
        detail = (in_full and trial.error.traceback) or figures.shortened(str(trial.error), longest)
        yield ERROR.say(language), Text(detail.strip(), "bad")
    said, last_turn = set(), len(turns_of(trial)) if in_full else None
    for name, score in result.scores.items():
        worth_a_look = (score.passed is False or score.status == "failed" or score.is_unsure) and not trial.error
        worth_a_look &= not _is_shown_on_its_turns(score)
        if in_full or (worth_a_look and (score.reason or name) not in said):
            said.add(score.reason or name)
            yield name, score_line(score, language, longest, any_confidence=in_full)
        if (label := result.labels.get(name)) and (in_full or label.passed != result.judges_scores[name].passed):
            yield from label_fields(name, label, result.judges_scores[name], language, longest)
        if in_full:
            yield from evidence_fields(score, language, len(trial.evidence), last_turn)
    if in_full:
        yield from chunk_fields(trial.contexts or (), language, None)


def _is_shown_on_its_turns(score: Score) -> bool:
    """Whether the dialogue already gives every line of the reason for a failure."""
    shown = tuple(line for it in score.turns if it.passed is False for line in it.reason.splitlines())
    return bool(shown) and all(line.endswith(shown) for line in score.reason.splitlines())


def label_fields(
    metric: str, label: Label, by_judge: Score, language: Language, longest: int | None
) -> Iterator[tuple[str, Cell]]:
    """Show what people said, the latest first, and what the judge did if they overruled it."""
    for it in (label, *reversed(label.earlier)):
        said = _PASSES[it.passed].say(language, metric=metric, name=it.author or _A_PERSON)
        note = figures.shortened(it.note, longest)
        yield (LABEL if it is label else _EARLIER).say(language), Text(f"{said}  {note}".strip(), "quiet")
    if label.passed != by_judge.passed:
        yield _JUDGE.say(language), Text(score_line(by_judge, language, longest).text, "quiet")


def chunk_fields(contexts: Iterable[Context], language: Language, longest: int | None) -> Iterator[tuple[str, Cell]]:
    for number, context in enumerate(contexts, 1):
        yield CHUNK.say(language, number=number), figures.shortened(chunk_text(context), longest)


def evidence_fields(
    score: Score, language: Language, chunks: int | None = None, last_turn: int | None = None
) -> Iterator[tuple[str, Cell]]:
    for item in (item for item in score.evidence if item.verdict in _MARKS or item.text not in score.reason):
        mark, tone = _MARKS.get(item.verdict, ("·", "plain"))
        # Only the last turn's chunks are listed. Anything else is known by its quote.
        cited = [it for it in item.chunks if chunks is None or (it <= chunks and item.turn in (None, last_turn))]
        where = f" ← {_CHUNK_NUMBERS.say(language, numbers=', '.join(map(str, cited)))}" if cited else ""
        yield "", Text(f"{mark} {item.text}{where}" + (f": “{item.quote}”" if item.quote else ""), tone)
    if score.raw:
        yield _RAW.say(language), Text(score.raw, "quiet")
