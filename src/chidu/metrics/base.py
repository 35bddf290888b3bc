"""The `Metric` type, helpers for writing one, and scoring a trial with it."""

import copy
import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeVar, cast

from chidu.errors import ChiduError, JudgeError
from chidu.i18n import Phrase
from chidu.judges.embeddings import Embedder
from chidu.models.case import Case, Context
from chidu.models.run import JudgeFailure, MetricIdentity, TrialVerdicts, verdict_or_error
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.models.verdict import (
    Choice,
    Coverage,
    CoverageRequest,
    Grading,
    GradingRequest,
    Grounding,
    GroundingRequest,
    JudgeRequest,
    Questions,
    QuestionsRequest,
    Rubric,
    RubricRequest,
    Verdict,
)
from chidu.text.words import TOKEN, fold, language_of

APP_FAILED = Phrase("The app failed.", "应用出错。")
_APP_ERROR = Phrase("The app failed: {error}", "应用出错：{error}")
SIMULATOR_FAILED = Phrase(
    "The simulated user failed, which is not the app's fault: {error}", "模拟用户出错，与应用无关：{error}"
)
NO_ANSWER = Phrase("No answer was reported.", "没有提供回答。")
EMPTY_ANSWER = Phrase("The answer is empty.", "回答为空。")
NO_QUESTION = Phrase("The case has no question.", "用例没有问题。")
NO_REFERENCE = Phrase("The case has no reference.", "用例没有参考答案。")
NO_CONTEXTS = Phrase("No contexts were reported.", "没有提供上下文。")
NO_CONTEXT_TEXT = Phrase("The contexts have ids but no text.", "上下文只有 id，没有正文。")
UNANSWERABLE = Phrase("The case is unanswerable.", "该用例本就无法回答。")


FindVerdict = Callable[[str, JudgeRequest], Awaitable[Verdict | JudgeFailure]]
"""Takes the name under which the verdict is stored, and the request."""
Embed = Callable[[Embedder, Sequence[str]], Awaitable[list[list[float]]]]


class TrialJudge:
    """The judge as one trial's metrics see it. Metrics that make the same kind of request share one verdict."""

    def __init__(self, find: FindVerdict, stored: TrialVerdicts | None = None, embed: Embed | None = None) -> None:
        """Verdicts that an earlier attempt `stored` are reused, and its failures are tried again."""
        self._find, self.embed = find, embed or (lambda embedder, texts: embedder.embed(texts))
        earlier, self._turn = stored.by_name() if stored else {}, ""
        self._found: dict[str, Verdict | JudgeFailure] = {
            name: it for name, it in earlier.items() if not isinstance(it, JudgeFailure)
        }

    def at_turn(self, number: int) -> "TrialJudge":
        """The judge for a turn before the last, whose verdicts are kept apart."""
        judge = copy.copy(self)
        judge._turn = f":{number}"
        return judge

    async def grounding(self, request: GroundingRequest) -> Grounding:
        return cast(Grounding, await self._ask(request.kind, request))

    async def coverage(self, request: CoverageRequest) -> Coverage:
        return cast(Coverage, await self._ask(request.kind, request))

    async def grading(self, request: GradingRequest) -> Grading:
        return cast(Grading, await self._ask(request.kind, request))

    async def questions(self, request: QuestionsRequest) -> Questions:
        return cast(Questions, await self._ask(request.kind, request))

    async def rubric(self, name: str, request: RubricRequest) -> Choice:
        return cast(Choice, await self._ask(f"{request.kind}:{name}", request))

    @property
    def known_grading(self) -> Grading | None:
        """The grading, if another metric has already asked for it."""
        grading = self._found.get(f"grading{self._turn}")
        return grading if isinstance(grading, Grading) else None

    async def _ask(self, name: str, request: JudgeRequest) -> Verdict:
        if (name := name + self._turn) not in self._found:
            self._found[name] = await self._find(name, request)
        return verdict_or_error(self._found[name])


Measure = Callable[..., Awaitable[Score]]
"""Takes a `Trial` and a `TrialJudge`, and by keyword any `argument` or `embedder` that its metric declares."""
M = TypeVar("M", bound=Measure)


class Available(NamedTuple):
    """What a run will know about one case, for choosing the default metrics. A live app may report anything."""

    case: Case
    answer: bool
    contexts: bool
    context_text: bool
    tool_calls: bool


class Argument(NamedTuple):
    """The part after the @ in a name such as ndcg@5."""

    placeholder: str
    pattern: str
    is_optional: bool = False


@dataclass(frozen=True)
class Metric:
    """Gives each trial a value from 0 to 1, where higher is better."""

    name: str
    measure: Measure
    _: KW_ONLY
    label: Phrase | None = None
    """Its name in the workbench and in Chinese reports."""
    version: int = 1
    """Raise it with any change to the values, so that runs scored before and after are not compared."""
    pass_mark: float | None = 1.0
    needs: str | None = None
    """The kind of request that it makes of the judge."""
    judge_is_optional: bool = False
    """It asks the judge only about cases without ids."""
    default_if: Callable[[Available], object] | None = None
    """A run that names no metrics gets this one if that holds for any case."""
    default_unless: Callable[[Case], bool] | None = None
    """But not if this holds for any."""
    order: int = 100
    """Its place among the default metrics."""
    argument: Argument | None = None
    uses_embeddings: bool = False
    embedder: Embedder | None = None
    """The model that it was given for that."""
    uses_ids: bool = False
    """A change to a case's relevant ids moves it, so a comparison leaves such cases out."""
    uses_tool_calls: bool = False
    diagnoses_agent: bool = False
    """Its failure is blamed on the agent's actions and not on the answer."""
    runs_last: bool = False
    """It reads a verdict that another metric may have asked for."""
    builtin: bool = False
    definition: str = ""
    """Whatever else shapes the value, such as a digest of a user's function."""
    rubric: Rubric | None = None

    @property
    def identity(self) -> MetricIdentity:
        return MetricIdentity(
            name=self.name,
            pass_mark=self.pass_mark,
            builtin=self.builtin,
            version=self.version,
            uses_judge=self.needs is not None,
            definition=self.definition,
            rubric=self.rubric,
        )


BUILTIN_METRICS: dict[str, Metric] = {}
"""Filled by `register`. Read it through `chidu.metrics.registry`, which imports every module of metrics."""


def register(name: str, **fields: Any) -> Callable[[M], M]:
    """Declare a built-in metric. `fields` are those of `Metric`."""

    def add(measure: M) -> M:
        if name in BUILTIN_METRICS:
            raise ValueError(f"Two built-in metrics are named {name}.")
        BUILTIN_METRICS[name] = Metric(name, measure, builtin=True, **fields)
        return measure

    return add


def in_scoring_order(metrics: Iterable[Metric]) -> list[Metric]:
    return sorted(metrics, key=lambda metric: metric.runs_last)


async def score_trial(metric: Metric, trial: Trial, judge: TrialJudge) -> Score:
    """Run a metric. This is the one place where skips and judge errors become scores, and pass marks apply."""
    if trial.output and trial.output.ending == "simulator_failed":
        return Score.failed("simulator", say(trial, SIMULATOR_FAILED, error=trial.output.simulator_error))
    if trial.case.placeholder in ("missing", "refusal"):  # An answer graded against TBD would always be wrong.
        trial = dataclasses.replace(trial, case=trial.case.model_copy(update={"references": ()}))
    if trial.case.reference_aliases:
        # The answer must not move a retrieval score.
        text = "\n".join(it.text for it in trial.contexts or ()) if metric.needs == "coverage" else trial.answer
        trial = dataclasses.replace(trial, case=_worded_like(text, trial.case))
    try:
        score = await metric.measure(trial, judge)
    except NotApplicableError as skip:
        return Score.skipped(say(trial, skip.why))
    except JudgeError as error:
        return Score.failed(error.kind, str(error), error.raw)
    if score.value is None or metric.pass_mark is None:
        return score
    turns = tuple(it.model_copy(update={"passed": it.value >= metric.pass_mark}) for it in score.turns)
    return score.model_copy(update={"passed": score.value >= metric.pass_mark, "turns": turns})


def _worded_like(text: str, case: Case) -> Case:
    """Put each part of the reference in that one of its wordings which is nearest to the text."""
    said = TOKEN.findall(fold(text))
    spaced, known = f" {' '.join(said)} ", set(said)

    def nearness(wording: str) -> tuple[bool, float]:
        tokens = TOKEN.findall(fold(wording))
        return f" {' '.join(tokens)} " in spaced, sum(it in known for it in tokens) / (len(tokens) or 1)

    parts = (max([it, *case.reference_aliases.get(it, ())], key=nearness) for it in case.references)
    return case.model_copy(update={"references": tuple(parts)})


def check_metric_name(name: object, sort: str = "metric") -> None:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or set(name) & set(",:="):
        raise ChiduError(
            Phrase(
                f"A {sort}'s name is one line without a comma, a colon or an equals sign, not {name!r:.80}.",
                f"指标名称只能有一行，且不能包含逗号、冒号或等号，不能是 {name!r:.80}。",
            )
        )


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
    """Skip the trial unless the app answered or failed to. A bare retriever does neither."""
    require(trial.output is None or trial.output.answer is not None, NO_ANSWER)


def require_an_answer(trial: Trial) -> None:
    require(trial.error is None, APP_FAILED)
    require_an_attempt(trial)
    require(trial.answer.strip(), EMPTY_ANSWER)


def require_a_reference(trial: Trial) -> None:
    """Skip the trial unless it has a reference to match. An unanswerable case's is only a sample refusal."""
    require_an_attempt(trial)
    require(trial.case.answerable, UNANSWERABLE)
    require(trial.references, NO_REFERENCE)


def zero_for_an_error(trial: Trial) -> Score | None:
    return scored(trial, 0, _APP_ERROR, error=trial.error) if trial.error else None


def zero_for_silence(trial: Trial) -> Score | None:
    return zero_for_an_error(trial) or (None if trial.answer.strip() else scored(trial, 0, EMPTY_ANSWER))


def texts_of(contexts: Sequence[Context]) -> tuple[str, ...]:
    """Return the chunks' texts, or skip the trial if they are known by id alone.

    Such chunks were retrieved, so they must not be judged as an empty retrieval.
    """
    require(not ids_only(contexts), NO_CONTEXT_TEXT)
    return tuple(context.text for context in contexts)


def ids_only(contexts: Sequence[Context]) -> bool:
    return any(context.id for context in contexts) and not any(context.text.strip() for context in contexts)
