"""Estimate what judging a run will cost, without calling the judge or the app.

These read the cases as they go, so they are run on an event loop of their own.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from chidu.errors import JudgeError
from chidu.i18n import Phrase
from chidu.judges.cached import CachedJudge
from chidu.judges.embeddings import Embedder
from chidu.metrics.base import Metric, TrialJudge, score_trial
from chidu.models.base import digest
from chidu.models.case import Case, Context
from chidu.models.run import JudgeFailure, Spend
from chidu.models.trial import Output, Trial
from chidu.models.verdict import JudgeRequest, SimulationRequest, UserMove
from chidu.runner.plan import DataSource
from chidu.store import Store
from chidu.targets.conversation import Conversation, Simulator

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
_TO_THE_LIMIT = Phrase(
    "Each simulated user is taken to go on to the limit of turns.", "假定每位模拟用户都聊到轮数上限。"
)
_NOT_ASKED = JudgeFailure(kind="dry_run", message="")


async def estimate_recorded(trials: Iterable[Trial], metrics: Sequence[Metric], judge: CachedJudge) -> Spend:
    """Estimate the cost of judging answers that came with the data.

    The requests are known word for word, so those already judged cost nothing.
    """
    seen, reused, total = set[str](), 0, judge.spend
    for trial in trials:
        asked = await _requests(trial, metrics, judge)
        for request in asked.requests:
            key, cache_key = judge.keys_of(request)
            if key in seen or await judge.recall(request.kind, key, cache_key):
                reused += 1
            else:
                total += judge.estimate(request)
            seen.add(key)
        for embedder, texts in asked.texts:
            known = await judge.recall_vectors(embedder, texts)
            new = [it for it in dict.fromkeys(texts) if it not in known and digest(it) not in seen]
            total += Spend(embeddings=embedder.estimate(new))
            seen.update(map(digest, new if embedder.cache_scope else ()))
    return total.model_copy(update={"reused": reused})


async def estimate_live(
    store: Store | None,
    source: DataSource,
    target: str,
    repeats: int,
    metrics: Sequence[Metric],
    judge: CachedJudge,
    max_turns: int,
) -> tuple[int, Spend]:
    """The calls to the app, and the cost of judging. Answers are sized as in the target's last run on this data."""
    name, outputs = _latest_outputs(store, source.name, target) if store else (None, [])
    samples, calls, total = itertools.cycle(outputs), 0, judge.spend
    simulates = False
    for case in source.cases.with_references():
        output, playing = await _played(case, next(samples) if outputs else _typical_output(case), max_turns)
        asked = await _requests(Trial(case, 0, output, latency=0), metrics, judge)
        costs = [
            *map(judge.estimate, playing),
            *map(judge.estimate, asked.requests),
            *(Spend(embeddings=it.estimate(its)) for it, its in asked.texts),
        ]
        total = sum(costs * repeats, total)
        calls += repeats * (len(playing) - 1 if case.user else len(case.script) + 1)
        simulates |= bool(case.user)
    assumed = _ASSUMED.fill(answer=_ANSWER_LENGTH, chunks=_CHUNKS, length=_CHUNK_LENGTH)
    notes = (_FROM_A_RUN.fill(name=name) if name else assumed, *[_TO_THE_LIMIT] * simulates)
    return calls, total.model_copy(update={"notes": notes})


async def _played(case: Case, reply: Output, max_turns: int) -> tuple[Output, list[JudgeRequest]]:
    """The output of an app that gives this reply in every turn, and the requests to the simulated user."""
    asked: list[JudgeRequest] = []

    async def speak(request: SimulationRequest) -> UserMove:
        asked.append(request)
        return UserMove(move="speak", message=case.goal)

    conversation = Conversation(case, 0, Simulator(speak, max_turns))
    while await conversation.next_turn():
        conversation.add(reply.model_copy(update={"ending": None}))
    return conversation.output, asked


class _Asked(NamedTuple):
    requests: list[JudgeRequest]
    texts: list[tuple[Embedder, Sequence[str]]]


async def _requests(trial: Trial, metrics: Sequence[Metric], cached: CachedJudge) -> _Asked:
    """What the metrics would ask the judge and the embedding model."""
    asked = _Asked([], [])

    async def note_down(name: str, request: JudgeRequest) -> JudgeFailure:
        if isinstance(screened := cached.screened(request), JudgeRequest):
            asked.requests.append(screened)
        return _NOT_ASKED

    async def note_texts(embedder: Embedder, texts: Sequence[str]) -> list[list[float]]:
        asked.texts.append((embedder, texts))
        raise JudgeError(_NOT_ASKED.kind, "")

    judge = TrialJudge(note_down, embed=note_texts)
    for metric in metrics:
        if metric.needs or metric.embedder:
            await score_trial(metric, trial, judge)
    return asked


def _latest_outputs(store: Store, dataset: str, target: str) -> tuple[str | None, list[Output]]:
    for info in store.runs.all():
        if info.target and (info.dataset.name, info.target.name.rpartition(":")[2]) == (
            dataset,
            target,
        ):
            trial_records = itertools.islice(store.runs.trial_records(info), _SAMPLED_OUTPUTS)
            if outputs := [record.trial.output for record in trial_records if record.trial and record.trial.output]:
                return info.name, outputs
    return None, []


def _typical_output(case: Case) -> Output:
    """Made of the case's own words, so that it is in the same script."""
    filler = " ".join([case.question, *case.references]) * _CHUNK_LENGTH
    chunks = [Context(text=filler[:_CHUNK_LENGTH], id=str(number)) for number in range(_CHUNKS)]
    return Output(answer=filler[:_ANSWER_LENGTH], contexts=chunks)
