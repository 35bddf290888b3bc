"""The assertion that a marked test ends with."""

from collections.abc import Collection, Mapping

import pytest

from chidu.adapters.outputs import read_output
from chidu.analysis.diagnosis import DIAGNOSES
from chidu.analysis.results import Result
from chidu.errors import ChiduError, check_range
from chidu.i18n import Language, Phrase
from chidu.models.score import Score
from chidu.report import figures
from chidu.report.case_view import score_line, texts_of
from chidu.report.plain_names import with_doubt
from chidu.testing.plugin.run import EvalTestContext
from chidu.utils.system import printable

_LONGEST = 1000
_NEEDS = Phrase("{metric} (needs {least:g})", "{metric}（需达到 {least:g}）")
_DIAGNOSIS = Phrase("Diagnosis", "诊断")
_TRY = Phrase("Try", "建议")


def assert_metrics(output: object, /, *metrics: str, **at_least: float) -> Result:
    """Score the app's output for this test's case, store it, and fail the test if it falls short.

    `output` is anything that a target may return. By default every metric of the marker has to reach its pass mark.
    Name some to assert only those, as in `assert_metrics(output, "correctness", faithfulness=0.8)`.
    """
    __tracebackhide__ = True
    if not (context := EvalTestContext.running):
        raise ChiduError("assert_metrics belongs in the body of a test that has @pytest.mark.chidu and takes `case`.")
    result = context.score(read_output(output))
    marks = {metric.name: metric.pass_mark for metric in context.metrics}
    named = [*metrics, *at_least]
    _check(named, at_least, marks)
    marks |= at_least
    # A metric with no pass mark, such as mrr, is stored and asserts nothing, unless it is a function that gives a bool.
    scores = {name: result.scores[name] for name in named or marks}
    blind = [name for name, it in scores.items() if marks[name] is None and it.status == "scored" and it.passed is None]
    if blind and (named or len(blind) == len(scores)):
        raise ChiduError(
            f"{blind[0]} has no pass mark. Give one, as in assert_metrics(output, **{{{blind[0]!r}: 0.5}})."
        )

    if short := {name: score for name, score in scores.items() if _falls_short(score, marks[name])}:
        raise AssertionError(_explanation(result, short, marks, context.language))
    unmeasured = {name: score.reason for name, score in scores.items() if score.status == "skipped"}
    if unmeasured and (named or len(unmeasured) + len(blind) == len(scores)):
        pytest.skip("Not measured: " + " ".join(f"{name}: {reason}" for name, reason in unmeasured.items()))
    return result


def _check(named: Collection[str], at_least: Mapping[str, float], known: Collection[str]) -> None:
    if unknown := [name for name in named if name not in known]:
        raise ChiduError(f"{unknown[0]!r} is not among this test's metrics ({', '.join(known)}). Add it to metrics=.")
    for name, least in at_least.items():
        check_range(f"The least {name}", least, 0, 1)


def _falls_short(score: Score, least: float | None) -> bool:
    if score.value is None:
        return score.status == "failed"
    return score.passed is False if least is None else score.value < least


def _explanation(result: Result, short: Mapping[str, Score], marks: Mapping[str, float | None], lang: Language) -> str:
    lines = [
        (name if marks[name] is None else _NEEDS.say(lang, metric=name, least=marks[name]), line.text)
        for name, score in short.items()
        for line in [score_line(score, lang, _LONGEST)]
    ]
    explanation, trial = DIAGNOSES[result.diagnosis], result.trial
    diagnosis = with_doubt(result.diagnosis, result.diagnosis_unsure, lang)
    lines.append((_DIAGNOSIS.say(lang), f"{diagnosis}  {explanation.meaning.say(lang)}"))
    lines += (
        [(_TRY.say(lang), explanation.fix.say(lang))] if explanation.fix and result.diagnosis != "not_assessed" else []
    )
    lines += [(label.say(lang), figures.shortened(text, _LONGEST)) for label, text in texts_of(trial)]
    return printable("\n".join(f"{label}: {text}" for label, text in lines))
