"""A user's own LLM-judged metric. The model picks a label; code turns it into a number."""

from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from chidu.core.errors import ChiduError
from chidu.core.findings import RubricInquiry
from chidu.core.metric import Ask, Metric, Rubric, check_metric_name
from chidu.core.score import Score
from chidu.core.trial import Trial
from chidu.core.validation import first_fault
from chidu.metrics.applicability import require_an_answer

_EXAMPLE = '{"polite": 1, "curt": 0.5, "rude": 0}'


def rubric(
    name: str,
    criteria: str,
    choices: Mapping[str, float] | None = None,
    *,
    sees: Iterable[str] = ("question", "reference", "contexts"),
) -> Metric:
    """A metric for which the judge reads `criteria` and picks a key of `choices`, by default yes (1) or no (0).

    The values run from 0 to 1, and the highest passes. `sees` is what the judge is shown besides the answer.
    """
    check_metric_name(name, "rubric")
    choices = {"yes": 1, "no": 0} if choices is None else choices
    if not isinstance(choices, Mapping):
        raise ChiduError(f"The choices of {name} map each label to its value, as in {_EXAMPLE}.")
    shown = [part for part in ([sees] if isinstance(sees, str) else sees) if part != "answer"]
    try:
        spec = Rubric.model_validate({"criteria": criteria, "choices": choices, "sees": sorted(set(shown))})
    except ValidationError as error:
        fault = first_fault(error)
        raise ChiduError(f"The rubric {name} has bad {fault.field}: {fault.rule}.") from None
    labels = {label.strip().lower() for label in spec.choices} - {""}
    if not spec.criteria.strip():
        raise ChiduError(f"The rubric {name} needs criteria: say what the judge is to look for.")
    if len(labels) < max(2, len(choices)) or not all(0 <= value <= 1 for value in spec.choices.values()):
        raise ChiduError(f"The rubric {name} needs two or more distinct labels, valued from 0 to 1, as in {_EXAMPLE}.")
    return from_rubric(name.strip(), spec)


def from_rubric(name: str, spec: Rubric) -> Metric:
    async def measure(trial: Trial, ask: Ask) -> Score:
        require_an_answer(trial)
        inquiry = RubricInquiry(
            criteria=spec.criteria,
            choices=tuple(spec.choices),
            answer=trial.answer,
            question=trial.question if "question" in spec.sees else "",
            history=trial.history if "question" in spec.sees else (),
            references=trial.references if "reference" in spec.sees else (),
            contexts=tuple(context.text for context in trial.contexts or ()) if "contexts" in spec.sees else (),
        )
        ruling = await ask.rubric(name, inquiry)
        return Score.scored(spec.choices[ruling.choice], f"[{ruling.choice}] {ruling.reason}".strip())

    return Metric(name, measure, max(spec.choices.values()), "always", spec.to_json(), spec, needs_an_llm=True)
