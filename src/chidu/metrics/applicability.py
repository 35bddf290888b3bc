"""Why a metric may not apply to a trial, and the language in which a trial's reasons are given."""

from collections.abc import Sequence

from chidu.core.case import Context
from chidu.core.language import Phrase
from chidu.core.score import Score
from chidu.core.trial import Trial
from chidu.text import language_of

APP_FAILED = Phrase("The app failed.", "应用出错。")
_APP_ERROR = Phrase("The app failed: {error}", "应用出错：{error}")
NO_ANSWER = Phrase("No answer was reported.", "没有提供回答。")
EMPTY_ANSWER = Phrase("The answer is empty.", "回答为空。")
NO_QUESTION = Phrase("The case has no question.", "用例没有问题。")
NO_REFERENCE = Phrase("The case has no reference.", "用例没有参考答案。")
NO_CONTEXTS = Phrase("No contexts were reported.", "没有提供上下文。")
NO_CONTEXT_TEXT = Phrase("The contexts have ids but no text.", "上下文只有 id，没有正文。")
UNANSWERABLE = Phrase("The case is unanswerable.", "该用例本就无法回答。")


class NotApplicableError(Exception):
    """Raised inside a metric to skip the trial."""

    def __init__(self, why: Phrase) -> None:
        self.why = why


def say(trial: Trial, phrase: Phrase, **values: object) -> str:
    return phrase.say(language_of(trial.question, *trial.references, trial.answer), **values)


def scored(trial: Trial, value: float, why: Phrase, **values: object) -> Score:
    return Score.scored(value, say(trial, why, **values))


def require(condition: object, why_not: Phrase) -> None:
    if not condition:
        raise NotApplicableError(why_not)


def require_an_attempt(trial: Trial) -> None:
    """The app answered or failed to; a bare retriever does neither."""
    require(trial.output is None or trial.output.answer is not None, NO_ANSWER)


def require_an_answer(trial: Trial) -> None:
    require(trial.error is None, APP_FAILED)
    require_an_attempt(trial)
    require(trial.answer.strip(), EMPTY_ANSWER)


def require_a_reference(trial: Trial) -> None:
    """An unanswerable case's reference is a model refusal, and not something to match."""
    require_an_attempt(trial)
    require(trial.case.answerable, UNANSWERABLE)
    require(trial.references, NO_REFERENCE)


def zero_for_an_error(trial: Trial) -> Score | None:
    return scored(trial, 0, _APP_ERROR, error=trial.error) if trial.error else None


def zero_for_silence(trial: Trial) -> Score | None:
    return zero_for_an_error(trial) or (None if trial.answer.strip() else scored(trial, 0, EMPTY_ANSWER))


def texts_of(contexts: Sequence[Context]) -> tuple[str, ...]:
    """Chunks known by id alone were retrieved, so they must not be judged as an empty retrieval."""
    require(not ids_only(contexts), NO_CONTEXT_TEXT)
    return tuple(context.text for context in contexts)


def ids_only(contexts: Sequence[Context]) -> bool:
    return any(context.id for context in contexts) and not any(context.text.strip() for context in contexts)
