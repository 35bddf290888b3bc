"""Plan a run: load its cases, choose its metrics, and refuse what cannot work before anything is stored."""

import os
import secrets
import shlex
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from chidu.config import CheckConfig, DataConfig, RemoteConfig, RunConfig, ScoringConfig
from chidu.config.option import options_of
from chidu.datasets.builder import APP_ANSWER
from chidu.datasets.decoding import read_text
from chidu.datasets.errors import RowFaults
from chidu.datasets.exports.beir import Beir
from chidu.datasets.merging import questions_of
from chidu.datasets.reading import SUFFIXES, read_cases
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.base import Budget, Judge
from chidu.judges.cascade import THEN
from chidu.judges.embeddings import create_embedder
from chidu.metrics.assertions import BY_RUBRIC, PLAIN, check_assertions
from chidu.metrics.base import Metric
from chidu.metrics.registry import DEFAULT, check_supported, choose, default_metrics, load_metrics, rebuild
from chidu.models.base import digest
from chidu.models.case import CaseSet
from chidu.models.run import LANGSMITH, DatasetVersion, RunInfo, Spend
from chidu.models.verdict import SimulationRequest, Verdict
from chidu.runner.remote import fetch_dataset
from chidu.store import Store
from chidu.store.database import check_name
from chidu.store.datasets import name_and_number
from chidu.targets.identity import Project
from chidu.targets.params import LONGEST_VALUE
from chidu.targets.target import Target
from chidu.tracing.exporter import server_at
from chidu.utils.secrets import Scrubber
from chidu.utils.system import expanded, storable

_IN_MEMORY = "(in memory)"
_LACKS_TRACED = Phrase(
    "Left out: {count} case(s) added or corrected from traces, which {file} lacks: {questions}. "
    "Put them in the file, or run the stored version that has them: chidu run {latest}",
    "有 {count} 个从链路添加或更正的用例不在 {file} 中，因此未计入：{questions}。"
    "请把它们写入文件，或运行库中包含它们的版本：chidu run {latest}",
)
_NOT_THE_LATEST = Phrase(
    "The file holds the cases of {version}. The store has a later version; to evaluate that, run {latest}.",
    "文件中的用例是 {version}。库中还有更新的版本，如需用它评估，请运行 {latest}。",
)

_NO_DATA = Phrase(
    'Name the questions, as in `chidu run cases.xlsx`, or put dataset = "cases.xlsx" in chidu.toml.',
    '请指定问题集，例如 `chidu run cases.xlsx`，或在 chidu.toml 中写 dataset = "cases.xlsx"。',
)
_NOT_A_FILE = Phrase(
    "There is no file {data!r}, and {flags} can apply only to files. A stored dataset is read as it was imported: "
    "leave that out of the command and chidu.toml, or export the dataset and name the file.",
    "没有文件 {data!r}，而 {flags} 只用于文件。已保存的数据集按导入时的设置读取："
    "请从命令和 chidu.toml 中去掉该选项，或先导出再指定文件。",
)
_NOWHERE = Phrase(
    "{data!r} is neither a file nor a stored dataset. {cause}", "{data!r} 既不是文件，也不是已保存的数据集。{cause}"
)
_FROM_THE_SERVER = Phrase("The cases are {version} of the server {url}.", "用例来自服务器 {url} 上的 {version}。")
_NOT_THE_SERVERS = Phrase(
    "{name} is taken from the local store, not from CHIDU_SERVER. For the server's dataset, pass --server.",
    "{name} 取自本地的库，而不是 CHIDU_SERVER。如需服务器上的数据集，请加 --server。",
)
_A_FILE_HERE = Phrase(
    "{name} is a file here, so the server was not asked. For its dataset of that name, add the version: {name}@N.",
    "{name} 是本地文件，因此没有向服务器请求。如需服务器上的同名数据集，请加上版本号：{name}@N。",
)
_EMPTY = Phrase("The dataset is empty.", "数据集是空的。")
_NO_QUESTION = Phrase(
    "The case {case!r} has no question to put to the target.", "用例 {case!r} 没有可以向应用提出的问题。"
)
_NO_ANSWERS = Phrase(
    "The data holds no answers to score. Name your app with --target, or add an answer column.",
    "数据中没有可评分的回答。请用 --target 指定应用，或添加回答列。",
)
_CUT_SHORT = Phrase(
    "The simulated user failed in {count} conversation(s) of {name!r}, which rescoring cannot play. Resume it first.",
    "{name!r} 中有 {count} 段对话因模拟用户出错而中断，重新评分无法补上。请先续跑该运行。",
)
_NEEDS_AN_APP = Phrase(
    "The case {case!r} has a simulated user, who needs an app to talk to. Name it with --target.",
    "用例 {case!r} 由模拟用户发起对话，需要一个应用与之交谈。请用 --target 指定。",
)
_NEEDS_A_SIMULATOR = Phrase(
    "The case {case!r} has a goal in place of turns, so an LLM must play the user, and {judge} cannot. Name one with "
    "--judge PROVIDER/MODEL, or give the case its `turns`.",
    "用例 {case!r} 只有目标而没有 turns，需要 LLM 扮演用户，而 {judge} 做不到。"
    "请用 --judge PROVIDER/MODEL 指定 LLM，或为该用例写上 `turns`。",
)
_REPEATS_NEED_AN_APP = Phrase(
    "Repeats call the app several times, so they need a --target.", "--repeats 会多次调用应用，因此需要 --target。"
)
_PARAMS_NEED_AN_APP = Phrase(
    "Parameters go to the app, so they need a --target.", "--param 会传给应用，因此需要 --target。"
)
_NO_METRIC_APPLIES = Phrase(
    "No metric applies: the data needs questions with answers, or contexts with a reference.",
    "没有适用的指标：数据中需要有问题和回答，或者上下文和参考答案。",
)
ANSWER_IS_REFERENCE = Phrase(
    "The data has no reference column, so its answer column is used as the reference.",
    "数据中没有参考答案列，因此把回答列当作参考答案。",
)
_COLUMN_IS_REFERENCE = Phrase(
    "The data has no reference column, so the answers in its column {column!r} are used as the references.",
    "数据中没有参考答案列，因此把 {column!r} 列中的回答当作参考答案。",
)
_ANSWERS_UNUSED = Phrase(
    "No case has a reference, and the answers recorded in column {column!r} are not used, since the target answers "
    "anew. If they are the right answers, make them the references: --column {choice}",
    "没有用例带参考答案；应用会重新作答，因此没有使用 {column!r} 列中记录的回答。"
    "如果它们就是正确答案，请把它们用作参考答案：--column {choice}",
)
_EXPORT_FIRST = Phrase(
    "{note}, on the file from `chidu dataset export`.", "{note}（先用 `chidu dataset export` 导出文件）。"
)


class ServedVersion(NamedTuple):
    url: str
    number: int


@dataclass(frozen=True)
class DataSource:
    cases: CaseSet
    name: str
    stored: DatasetVersion | None = None
    served: ServedVersion | None = None
    origin: tuple[Phrase, ...] = ()
    """Where the cases came from, if a server is named."""

    def __str__(self) -> str:
        return f"{self.name}@{self.served.number}" if self.served else str(self.stored or self.name)

    def version(self, store: Store) -> DatasetVersion:
        """Return the stored dataset version of these cases, adding it if need be.

        A file is stored under its name with the suffix, so it never adds a version to an imported dataset.
        One that is there already adds none, which would bury what has been edited in the workbench since.
        A server's version keeps its name and number, but its id is that of a copy under a name of its own.
        """
        if self.stored:
            return self.stored
        if self.served:
            copy = f"{self.name:.150}@{self.served.number} (from {urlsplit(self.served.url).netloc:.80})"
            held = store.datasets.add_file(copy, self.cases, keep_traced=False)
            return held.model_copy(update={"name": self.name, "number": self.served.number})
        return store.datasets.add_file(self.name, self.cases, keep_traced=self._is_a_file)

    def notes(self, store: Store, version: DatasetVersion) -> list[Phrase]:
        notes = self.missing_from_the_file(store)
        if (
            self._is_a_file
            and not notes
            and (latest := store.datasets.versions(self.name)[-1]).digest != version.digest
        ):
            notes.append(_NOT_THE_LATEST.fill(version=str(version), latest=str(latest)))
        return [*self.origin, *notes, *self.cases.notes]

    def notes_on_answers(self) -> list[Phrase]:
        """What becomes of the recorded answers when an app is called and no case has a reference."""
        column, cases = self.cases.answer_column, self.cases.cases
        if self.cases.answers_may_be_references:
            return [_COLUMN_IS_REFERENCE.fill(column=column) if column else ANSWER_IS_REFERENCE]
        if any(it.references for it in cases) or not any(it.answer for it in cases):
            return []
        column = column or APP_ANSWER
        note = _ANSWERS_UNUSED.fill(column=column, choice=shlex.quote(f"reference={column}"))
        return [_EXPORT_FIRST.fill(note=note) if self.stored or self.served else note]

    def missing_from_the_file(self, store: Store) -> list[Phrase]:
        """A note on the cases that were added from traces, if the file lacks any."""
        history = store.datasets.versions(self.name) if self._is_a_file else []
        if not history or not (missing := store.datasets.traced_beyond(history[-1], self.cases)):
            return []
        latest = shlex.quote(str(history[-1]))
        return [_LACKS_TRACED.fill(count=len(missing), file=self.name, questions=questions_of(missing), latest=latest)]

    @property
    def _is_a_file(self) -> bool:
        return not (self.stored or self.served) and names_a_file(self.name)


def names_a_file(name: str) -> bool:
    return Path(name).suffix.lower() in SUFFIXES


def open_source(data: Any, config: RunConfig | CheckConfig, faults: RowFaults | None = None) -> DataSource:
    """Read and check the cases of a file, a dataset here or on a server, or Python objects."""
    if data is None:
        raise ChiduError(_NO_DATA)
    beir = Beir.at(expanded(data)) if isinstance(data, str | os.PathLike) else None
    # A missing file is an error even if an earlier copy of it is stored.
    is_here = beir or (isinstance(data, str) and os.path.isfile(expanded(data)))  # noqa: PTH113
    if isinstance(data, str) and not is_here and (config.server or not names_a_file(data)):
        if flags := [str(options_of(DataConfig)[name].flag) for name, given in config.reading.items() if given]:
            raise ChiduError(_NOT_A_FILE.fill(data=data, flags=", ".join(flags)))
        return open_dataset(data, config, lambda error: _NOWHERE.fill(data=data, cause=error))
    name = storable(beir.name if beir else Path(data).name) if isinstance(data, str | os.PathLike) else _IN_MEMORY
    origin = (_A_FILE_HERE.fill(name=name),) if config.server and name != _IN_MEMORY else ()
    return DataSource(read_cases(data, faults=faults, **config.reading), name, origin=origin)


def open_dataset(
    reference: str, config: RemoteConfig, explained: Callable[[Phrase], Phrase] | None = None
) -> DataSource:
    """Look NAME[@VERSION] up on the server that is named, or else in the store, and failing that on CHIDU_SERVER.

    `explained` rewords the store's error.
    """
    url, origin = config.server, tuple[Phrase, ...]()
    if url is None and (url := os.environ.get("CHIDU_SERVER")) and _is_stored(name_and_number(reference)[0], config):
        url, origin = None, (_NOT_THE_SERVERS.fill(name=reference),)
    if url:
        found = fetch_dataset(server := server_at(url), reference)
        origin = (_FROM_THE_SERVER.fill(version=f"{found.name}@{found.version}", url=server.url),)
        cases = CaseSet(found.cases, found.answers_may_be_references)
        return DataSource(cases, found.name, served=ServedVersion(server.url, found.version), origin=origin)
    try:
        with Store(config.db) as store:
            version = store.datasets.get(reference)
            return DataSource(store.datasets.cases(version), version.name, version, origin=origin)
    except ChiduError as error:
        reworded = ChiduError(explained(error.phrase) if explained else error.phrase)
        raise (reworded.followed_by(*origin) if origin else reworded) from error


def _is_stored(name: str, config: RemoteConfig) -> bool:
    if not Store.exists(config.db):
        return False
    with Store(config.db) as store:
        return bool(store.datasets.versions(name))


@dataclass(frozen=True)
class RunPlan:
    """The live objects behind a run, of which its `RunInfo` stores only the identities."""

    target: Target | None
    metrics: Sequence[Metric]
    judge: Judge
    known: Mapping[str, Verdict] = field(default_factory=dict)
    """A baseline's verdicts, to reuse."""
    project: Project | None = None

    def __post_init__(self) -> None:
        check_supported(self.metrics, self.judge)

    @property
    def identities(self) -> dict[str, Any]:
        """The judge's and the metrics' identities, as fields of `RunInfo`."""
        return {"judge": self.judge.identity, "metrics": tuple(it.identity for it in self.metrics)}

    def within_budget(self, judge: Judge, limit: float | None, spent_before: Spend) -> Judge:
        """Put the judge and the metrics' embedding models under one budget, if there is a limit."""
        if limit is None:
            return judge
        judge = judge.with_budget(budget := Budget(limit, spent_before))
        before = spent_before.embeddings
        for embedder in dict.fromkeys(it.embedder for it in self.metrics if it.embedder):
            embedder.set_budget(budget, before or Spend())
            before = None
        return judge


def check_runnable(cases: CaseSet, live_target: bool, config: RunConfig) -> None:
    if not any(True for _ in cases.cases):
        raise ChiduError(_EMPTY)
    system_prompt_of(config)
    if live_target:
        if case := next((case for case in cases.cases if not case.question), None):
            raise ChiduError(_NO_QUESTION.fill(case=case.id))
    elif case := next((it for it in cases.cases if it.user), None):
        raise ChiduError(_NEEDS_AN_APP.fill(case=case.id))
    elif not any((case.answer, case.contexts, case.tool_calls) != (None, None, None) for case in cases.cases):
        raise ChiduError(_NO_ANSWERS)
    elif config.repeats > 1:
        raise ChiduError(_REPEATS_NEED_AN_APP)
    elif config.params:
        raise ChiduError(_PARAMS_NEED_AN_APP)


def system_prompt_of(config: RunConfig) -> str:
    """The text of --system-prompt, without secrets. As in a parameter, @FILE is a file's text."""
    given = config.system_prompt or ""
    return Scrubber().prose(read_text(given[1:], LONGEST_VALUE) if given.startswith("@") else given)


def choose_metrics(
    config: ScoringConfig, cases: CaseSet, live_target: bool, judge: Judge | None = None
) -> tuple[Metric, ...]:
    """Return the metrics that the configuration names, or else all that the data and the judge allow."""
    if live_target and judge and not judge.supports(SimulationRequest.kind):  # noqa: SIM102
        if case := next((it for it in cases.cases if it.user), None):
            raise ChiduError(_NEEDS_A_SIMULATOR.fill(case=case.id, judge=judge.name))
    specs = load_metrics(DEFAULT if config.metrics is None else config.metrics)
    if DEFAULT in specs:
        check_assertions(cases.cases, (PLAIN, BY_RUBRIC), judge)  # Not only those that this judge can score.
        usual = default_metrics(cases.with_references() if live_target else cases.cases, live_target, judge)
        specs = [it for spec in specs for it in (usual if spec == DEFAULT else [spec])]
        if not specs:
            raise ChiduError(_NO_METRIC_APPLIES)
    metrics = choose(specs, config.pass_marks, create_embedder(config))
    if config.metrics is not None:
        check_assertions(cases.cases, [it.name for it in metrics if it.builtin], judge)
    return metrics


def new_run(store: Store, name: str, source: DataSource, plan: RunPlan, config: RunConfig) -> RunInfo:
    """Store the cases as a dataset version, and describe the run on them."""
    dataset, target, project = source.version(store), plan.target, plan.project
    answers_are_references = target is not None and dataset.answers_may_be_references
    simulates = target is not None and any(it.user for it in source.cases.cases)
    return RunInfo(
        id=uuid.uuid4().hex,
        name=name,
        created_at=datetime.now(UTC),
        dataset=dataset,
        target=project.identify(target.name, target.source) if target and project else None,
        params=target.params.values if target else {},
        param_files=target.params.files if target else {},
        repeats=config.repeats,
        simulator=plan.judge.name.rpartition(THEN)[2] if simulates else None,
        max_turns=config.max_turns if simulates else None,
        system_prompt=(prompt := system_prompt_of(config)) and digest(prompt),
        answers_are_references=answers_are_references,
        git_commit=project.commit if project else None,
        tags=(config.tags,) if isinstance(config.tags, str) else tuple(config.tags),
        notes=(*source.notes(store, dataset), *(source.notes_on_answers() if target else [])),
        **plan.identities,
    )


def plan_rescoring(
    store: Store, source: RunInfo, name: str, judge: Judge, config: ScoringConfig
) -> tuple[RunInfo, RunPlan]:
    """A new run over a stored one's answers. A metric that the source has keeps its definition and its pass mark."""
    if name == source.name:
        raise ChiduError(
            Phrase(
                f"Rescoring makes a new run and leaves {name!r} as it is. Give it another --name.",
                f"重新评分会生成新的运行，{name!r} 保持原样。请换一个 --name。",
            )
        )
    if missing := source.planned_trials - store.runs.progress(source).trials:
        raise ChiduError(
            Phrase(
                f"The run {source.name!r} lacks {missing} answer(s). Finish it first, under the same --name.",
                f"运行 {source.name!r} 还缺 {missing} 个回答。请先用同一个 --name 把它跑完。",
            )
        )
    own = {metric.name: metric for metric in source.metrics}
    if source.judge.name == LANGSMITH:
        if config.metrics is None:
            raise ChiduError(
                Phrase(
                    "This run's scores came from LangSmith evaluators. Name chidu's, as in --metrics correctness.",
                    "这次运行的评分来自 LangSmith 的评估器。请指定 chidu 的指标，例如 --metrics correctness。",
                )
            )
        own = {}
    if count := store.runs.failed_simulations(source):
        raise ChiduError(_CUT_SHORT.fill(count=count, name=source.name))
    embedder = create_embedder(config)
    named = load_metrics(DEFAULT if config.metrics is None else config.metrics)
    specs = [it for spec in named for it in (own if spec == DEFAULT else [spec])]
    rebuilt = [rebuild(own[it], embedder) if isinstance(it, str) and it in own else it for it in specs]
    plan = RunPlan(None, choose(rebuilt, config.pass_marks, embedder), judge)
    changes = {"id": uuid.uuid4().hex, "name": name, "created_at": datetime.now(UTC), "answers_from": source.id}
    return source.model_copy(update=changes | {"sweep": None, "note": "", "archived": False} | plan.identities), plan


def run_name(given: str | None, kind: str = "run") -> str:
    name = f"{kind}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}" if given is None else given
    check_name(name)
    return name
