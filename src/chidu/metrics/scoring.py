"""The one boundary at which a metric's result, or its failure, becomes a Score."""

import dataclasses

from chidu.core.errors import JudgeError
from chidu.core.metric import Ask, Metric
from chidu.core.score import Score
from chidu.core.trial import Trial
from chidu.metrics.applicability import NotApplicableError, say


async def score_trial(metric: Metric, trial: Trial, ask: Ask) -> Score:
    if trial.case.placeholder in ("missing", "refusal"):  # An answer graded against TBD would always be wrong.
        trial = dataclasses.replace(trial, case=trial.case.model_copy(update={"references": ()}))
    try:
        score = await metric.measure(trial, ask)
    except NotApplicableError as skip:
        return Score.skipped(say(trial, skip.why))
    except JudgeError as error:
        return Score.failed(error.kind, str(error), error.raw)
    if score.value is None or metric.pass_mark is None:
        return score
    return score.model_copy(update={"passed": score.value >= metric.pass_mark})
