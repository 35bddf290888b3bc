"""Align a judge on a team's labels and glossary, and store it if it is better."""

import asyncio
import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence

from chidu.analysis.run import Run
from chidu.api.judge_trials import read_labelled_file
from chidu.api.runs import open_run
from chidu.config import AlignConfig, Config
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.aligned.glossary import read_glossary
from chidu.judges.aligned.labelled import Labelled, request_for
from chidu.judges.aligned.learning import Learner, Outcome
from chidu.judges.aligned.loading import find_alignment, holds_a_judge, is_a_file, not_here
from chidu.judges.aligned.record import KINDS, NAME, Alignment
from chidu.judges.aligned.validation import errors_in
from chidu.judges.base import Budget, Judge
from chidu.judges.cached import CachedJudge, VerdictStore
from chidu.judges.factory import KEYLESS, create_base, own_address
from chidu.judges.fallback import with_fallbacks
from chidu.judges.keyless.judge import LocalJudge, RulesJudge
from chidu.judges.llm.judge import ChatJudge
from chidu.judges.llm.settings import PROVIDERS
from chidu.models.label import Label, Subject, label_key
from chidu.models.run import LANGSMITH
from chidu.models.trial import Trial
from chidu.models.verdict import GradingRequest, GroundingRequest, JudgeRequest, Verdict
from chidu.report.alignment_view import AlignmentResult
from chidu.report.output import check_destination, write_text
from chidu.runner.progress import writing_display
from chidu.store import Store, open_store
from chidu.utils.system import expanded
from chidu.utils.threads import WorkerPool

_BAD_NAME = Phrase(
    "{name!r} cannot name a judge. Use letters, digits, - and _, and no built-in judge's, provider's or model's name.",
    "{name!r} 不能用作评判器的名称。请使用文字、数字、- 和 _，且不要与内置评判器、服务商或模型同名。",
)
_OTHER_METRIC = Phrase(
    "A judge can be aligned on correctness or faithfulness, not on {metric!r}.",
    "只能在 correctness 或 faithfulness 上对齐评判器，不能是 {metric!r}。",
)
_RUNS_OR_A_FILE = Phrase(
    "Name runs or --labels FILE, not both. `chidu judge calibrate RUN --labels FILE` stores a run's sheet.",
    "运行和 --labels FILE 只能选其一。运行的标注表请先用 `chidu judge calibrate RUN --labels FILE` 读入。",
)
_NOT_ALIGNABLE = Phrase(
    "Only local, rules and an LLM that --judge names can be aligned, not {judge}.",
    "只有 local、rules 和用 --judge 按名称指定的 LLM 可以对齐，{judge} 不行。",
)
_NO_LABELS = Phrase(
    "There are no labels for {metrics} to learn from. Draw answers to label with `chidu judge calibrate RUN --to "
    "labels.xlsx --sample 100`, or pass --labels FILE or --glossary FILE.",
    "没有可供学习的 {metrics} 标注。请用 `chidu judge calibrate RUN --to labels.xlsx --sample 100` 抽取回答来标注，"
    "或加上 --labels FILE 或 --glossary FILE。",
)
_NOT_ITS_FILE = Phrase(
    "{path} must end in .json, and may replace only another judge's file. Name another file.",
    "{path} 必须以 .json 结尾，且只能覆盖评判器文件。请换一个文件名。",
)
_READING = Phrase("Judging {count} labelled answer(s).", "正在评判 {count} 个已标注的回答。")


async def align(config: AlignConfig) -> AlignmentResult:
    """Learn from the labels, test that on labels held out, and store the judge as a new version if it is better."""
    base, start, earlier = await asyncio.to_thread(_judge_to_align, config)
    labels = await asyncio.to_thread(_labels, config, base)
    count = sum(map(len, labels.values()))
    opening, passes = _READING.say(config.language, count=count), 3  # As it is, with the glossary, and aligned.
    async with open_store(config.db, create=True) as store:
        async with store.verdict_writer() as cache:
            with writing_display(opening, passes * count, config.progress if count else False) as advance:
                ask = functools.partial(_ask, cache, config.concurrency, advance)
                learner = Learner(base, start, ask, config.prompt_tokens, earlier)
                outcomes = [await learner.learn(metric, own) for metric, own in labels.items()]
        # A glossary needs no labels, so it stands unless they speak against it.
        harm = sum(errors_in(it.after) - errors_in(it.before) for each in outcomes if (it := each.by_glossary))
        better = [it for it in outcomes if not it.objection]
        if harm > 0 or not (better or config.glossary):
            return AlignmentResult(base.name, outcomes, None, base.spend, glossary_harms=harm > 0)
        adopted, kept = _adopted(start, better, earlier)
        number = await asyncio.to_thread(store.judges.add, adopted.name, adopted.to_json())
    adopted = adopted.model_copy(update={"number": number})
    if config.output:
        await asyncio.to_thread(_write, adopted, config.output)
    return AlignmentResult(base.name, outcomes, adopted, base.spend, config.output, kept=kept)


async def _ask(
    cache: VerdictStore, concurrency: int, advance: Callable[[], None], judge: Judge, requests: Sequence[JudgeRequest]
) -> list[Verdict | None]:
    cached, found = CachedJudge(judge, concurrency, cache), dict[int, Verdict | None]()

    async def one(at: int) -> None:
        verdict = (await cached.find(requests[at])).verdict
        found[at] = verdict if isinstance(verdict, Verdict) else None
        advance()

    try:
        await WorkerPool(concurrency).do(one, range(len(requests)))
    finally:
        await cached.close()
    return [found[at] for at in range(len(requests))]


def export_judge(named: str, path: str, config: Config) -> Alignment:
    _check_the_file(path)
    if (alignment := find_alignment(named, config)) is None:
        raise not_here(named)
    _write(alignment, path)
    return alignment


def _judge_to_align(config: AlignConfig) -> tuple[Judge, Alignment, Alignment | None]:
    """Check the options. Returns the plain judge, its glossary, and any earlier version on the same judge."""
    name = config.name
    if not re.fullmatch(NAME, name) or is_a_file(name) or name.lower() in (*KEYLESS, *PROVIDERS, LANGSMITH):
        raise ChiduError(_BAD_NAME.fill(name=name))
    if config.metric not in (None, *KINDS):
        raise ChiduError(_OTHER_METRIC.fill(metric=config.metric))
    if config.runs and config.labels:
        raise ChiduError(_RUNS_OR_A_FILE)
    if config.output:
        _check_the_file(config.output)
    latest = find_alignment(name, config)
    base, named = create_base(dataclasses.replace(config, judge=name) if latest and config.judge is None else config)
    if type(base) not in (LocalJudge, RulesJudge) and not (isinstance(base, ChatJudge) and base.endpoint):
        raise ChiduError(_NOT_ALIGNABLE.fill(judge=base.name))
    if name == base.name:
        raise ChiduError(_BAD_NAME.fill(name=name))
    if config.budget is not None and isinstance(base, ChatJudge):
        base = base.with_budget(Budget(config.budget))
    earlier = named or latest
    glossary = earlier.glossary if earlier and config.glossary is None else ()
    start = Alignment(
        name=name,
        base=base.name,
        base_fingerprint=base.fingerprint,
        needs_address=isinstance(base, ChatJudge) and bool(own_address(config)),
        glossary=read_glossary(config.glossary) if config.glossary else glossary,
    )
    return base, start, earlier if earlier and earlier.base_fingerprint == base.fingerprint else None


def _labels(config: AlignConfig, base: Judge) -> dict[str, list[Labelled]]:
    """By metric, each answer once, as a run would put it to the judge."""
    runs = [open_run(it, config.db) for it in config.runs or ()]
    fallbacks = [it for run in runs for it in run.info.judge.fallbacks] if config.fallback is None else config.fallback
    screened = CachedJudge(with_fallbacks(base, fallbacks), 1).screened
    found: dict[str, dict[str, Labelled]] = {it: {} for it in KINDS if config.metric in (None, it)}
    for label, subject in _of_runs(runs) if runs else _of_a_file(config) if config.labels else _of_the_store(config):
        request = request_for(label.metric, subject) if label.metric in found else None
        if request and isinstance(asked := screened(request), GradingRequest | GroundingRequest):
            own = Labelled(label.key, asked, label.passed, label.note, subject.group, label.origin != "chosen")
            found[label.metric][label.key] = own
    if not any(found.values()) and (config.labels or not config.glossary):
        raise ChiduError(_NO_LABELS.fill(metrics=", ".join(found)))
    return {metric: [own[key] for key in sorted(own)] for metric, own in found.items() if own}


def _of_runs(runs: Sequence[Run]) -> Iterator[tuple[Label, Subject]]:
    for run in runs:
        # Labels on every answer of a run are as good as a sample of it, however they came.
        sampled = {it.by_people.key for each in run.calibrations.values() for it in each.labelled if it.at_random}
        for result in run.labelled.values():
            for label in result.labels.values():
                drawn = label.model_copy(update={"origin": "sample"}) if label.key in sampled else label
                yield drawn, Subject.of(result.trial)


def _of_a_file(config: AlignConfig) -> Iterator[tuple[Label, Subject]]:
    assert config.labels
    cases, rows, metric = read_labelled_file(
        config.labels, config.metric, config.label_column, config.sheet, config.columns
    )
    for case, row in zip(cases, rows, strict=True):
        key = label_key(metric, (subject := Subject.of(Trial.recorded(case))).parts)
        yield Label(metric=metric, key=key, passed=row.passed, note=row.note, origin="file"), subject


def _of_the_store(config: AlignConfig) -> list[tuple[Label, Subject]]:
    if not Store.exists(config.db):
        return []
    with Store(config.db) as store:
        return [it for metric in KINDS for it in store.labels.with_subjects(metric)]


def _adopted(start: Alignment, better: Sequence[Outcome], earlier: Alignment | None) -> tuple[Alignment, list[str]]:
    """The new version, and the metrics on which it keeps what the earlier one had learned."""
    old = earlier or start
    kept = [it for it in KINDS if old.has_learned(KINDS[it]) and it not in [each.metric for each in better]]
    keys = {*(old.learned_from if kept else ()), *(label.key for it in better for label in it.labels)}
    changes = {
        "corrections": old.corrections | {KINDS[it.metric]: it.correction for it in better if it.correction},
        "examples": old.examples | {KINDS[it.metric]: it.examples for it in better if it.examples},
        "learned_from": tuple(sorted(keys)),
    }
    return start.model_copy(update=changes), kept


def _check_the_file(path: str) -> None:
    if not is_a_file(path) or (expanded(path).is_file() and not holds_a_judge(expanded(path))):
        raise ChiduError(_NOT_ITS_FILE.fill(path=path))
    if not expanded(path).is_file():
        check_destination(path)


def _write(alignment: Alignment, path: str) -> None:
    with contextlib.suppress(OSError):  # Writing then fails too, and says why.
        expanded(path).parent.mkdir(parents=True, exist_ok=True)
    write_text(path, alignment.model_dump_json(indent=1) + "\n")
