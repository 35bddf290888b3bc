"""What judging a run should cost, found by going through its metrics without asking anyone."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chidu.core.case import Case, Context
from chidu.core.experiment import Failure, Findings
from chidu.core.findings import Inquiry
from chidu.core.language import Phrase
from chidu.core.metric import Metric
from chidu.core.record import Record
from chidu.core.spend import Spend
from chidu.core.trial import Output, Trial
from chidu.judges.llm.judge import PromptedJudge
from chidu.judges.obvious import obvious_finding
from chidu.metrics.scoring import score_trial
from chidu.runner.desk import JudgeDesk
from chidu.runner.inquirer import TrialInquirer
from chidu.store import Store

_CHUNKS, _CHUNK_LENGTH, _ANSWER_LENGTH = 5, 500, 200
_SAMPLED_OUTPUTS = 200
_FROM_A_RUN = Phrase(
    "The app was not called: its answers and chunks are taken to be new, and as long as in the run {name}.",
    "未调用应用：假定回答和片段都是新的，长度与运行 {name} 相同。",
)
_ASSUMED = Phrase(
    "The app was not called: each answer is taken to be {answer} characters, with {chunks} chunks of {length}.",
    "未调用应用：假定每个回答 {answer} 个字符，附带 {chunks} 个片段，每个 {length} 个字符。",
)
_NOT_ASKED = Failure(kind="dry_run", message="")


@dataclass(frozen=True)
class Tally:
    app_calls: int
    spend: Spend


async def tally_recorded(trials: Iterable[Trial], metrics: Sequence[Metric], desk: JudgeDesk) -> Tally:
    """The inquiries are known word for word, so those already judged cost nothing."""
    seen: set[str] = set()
    reused = 0

    def is_new(inquiry: Inquiry) -> bool:
        nonlocal reused
        key, cache_key = desk.keys_of(inquiry)
        known = key in seen or desk.recall(inquiry.kind, key, cache_key) is not None
        seen.add(key)
        reused += known
        return not known

    for trial in trials:
        for inquiry in filter(is_new, await _inquiries(trial, metrics)):
            _pretend(desk, inquiry)
    return Tally(0, desk.spend.model_copy(update={"reused": reused}))


async def tally_live(
    store: Store | None,
    dataset: str,
    target: str,
    cases: Iterable[Case],
    repeats: int,
    metrics: Sequence[Metric],
    desk: JudgeDesk,
) -> Tally:
    """The answers are not known yet, so all count as new. The target's latest run on this dataset shows their size."""
    name, outputs = _latest_outputs(store, dataset, target) if store else (None, [])
    samples, calls = itertools.cycle(outputs), 0
    for case in cases:
        inquiries = await _inquiries(Trial(case, 0, next(samples) if outputs else _typical_output(case)), metrics)
        for inquiry in inquiries * repeats:
            _pretend(desk, inquiry)
        calls += repeats
    assumed = _ASSUMED.fill(answer=_ANSWER_LENGTH, chunks=_CHUNKS, length=_CHUNK_LENGTH)
    return Tally(calls, desk.spend.model_copy(update={"notes": (_FROM_A_RUN.fill(name=name) if name else assumed,)}))


def _pretend(desk: JudgeDesk, inquiry: Inquiry) -> None:
    if isinstance(desk.judge, PromptedJudge):
        desk.judge.pretend(inquiry)


async def _inquiries(trial: Trial, metrics: Sequence[Metric]) -> list[Inquiry]:
    made = []

    async def note_down(name: str, inquiry: Inquiry) -> Record:
        if not obvious_finding(inquiry):
            made.append(inquiry)
        return _NOT_ASKED

    ask = TrialInquirer(note_down, Findings())
    for metric in metrics:
        if metric.uses_judge != "never":
            await score_trial(metric, trial, ask)
    return made


def _latest_outputs(store: Store, dataset: str, target: str) -> tuple[str | None, list[Output]]:
    for experiment in store.experiments.all():
        if experiment.target and (experiment.dataset.name, experiment.target.name.rpartition(":")[2]) == (
            dataset,
            target,
        ):
            slots = itertools.islice(store.experiments.slots(experiment), _SAMPLED_OUTPUTS)
            if outputs := [slot.trial.output for slot in slots if slot.trial and slot.trial.output]:
                return experiment.name, outputs
    return None, []


def _typical_output(case: Case) -> Output:
    """Made of the case's own words, so that it is in the same script."""
    filler = " ".join([case.question, *case.references]) * _CHUNK_LENGTH
    chunks = [Context(text=filler[:_CHUNK_LENGTH], id=str(number)) for number in range(_CHUNKS)]
    return Output(answer=filler[:_ANSWER_LENGTH], contexts=chunks)
