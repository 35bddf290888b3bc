"""Find datasets, their versions, examples and experiments by the names that LangSmith's SDKs use."""

import functools
from collections.abc import Iterable
from typing import Any

from chidu.errors import ConflictError, NotFoundError
from chidu.i18n import Phrase, first_few
from chidu.models.case import Case
from chidu.models.run import DatasetVersion
from chidu.server.langsmith.converting import as_uuid, case_as_example, dataset_id, seconds
from chidu.store import Store
from chidu.store.langsmith.datasets import LangSmithDataset
from chidu.store.langsmith.projects import LangSmithProject
from chidu.store.langsmith_experiments import A_PART

Example = dict[str, Any]

_COPIES = (" (pushed)", " (from a file)")
"""These end the names of datasets that only hold a run's copy of some cases, with the same ids."""
_NO_DATASET = Phrase("Dataset not found: {id}.", "没有数据集 {id}。")
NO_EXAMPLE = Phrase("There is no example {id}.", "没有样例 {id}。")
_NO_VERSION = Phrase(
    "The dataset {name!r} has no version with the tag or time {moment!r:.80}. `update_dataset_tag` sets a tag.",
    "数据集 {name!r} 没有标签或时间为 {moment!r:.80} 的版本。`update_dataset_tag` 可以设置标签。",
)
_SEVERAL_HOMES = Phrase(
    "The example {id} is in several datasets ({names}), so nothing was changed. Edit it in the workbench.",
    "样例 {id} 属于多个数据集（{names}），因此没有改动。请在工作台中编辑。",
)


def all_datasets(store: Store) -> list[LangSmithDataset]:
    return [it for it in store.langsmith_datasets.all() if not it.latest.name.endswith(A_PART)]


def id_of(dataset: LangSmithDataset) -> str:
    return dataset_id(dataset.latest.name, dataset.details.deletions)


def id_of_name(store: Store, name: str) -> str:
    return dataset_id(name, store.langsmith_datasets.deletions(name))


def find_dataset(store: Store, wanted_id: object) -> LangSmithDataset:
    for dataset in all_datasets(store):
        if id_of(dataset) == as_uuid(str(wanted_id)):
            return dataset
    raise NotFoundError(_NO_DATASET.fill(id=wanted_id))


def searched_datasets(store: Store) -> list[LangSmithDataset]:
    """List the datasets in which an example is looked for by its id alone, oldest first."""
    originals = (it for it in all_datasets(store) if not it.latest.name.endswith(_COPIES))
    return sorted(originals, key=lambda it: it.versions[0].id)


@functools.lru_cache(maxsize=8)
def examples_of(store: Store, version: DatasetVersion) -> dict[str, tuple[Case, Example]]:
    """Return a dataset version's cases and examples by example id.

    The result is cached, since the SDK reads a hundred at a time and a version never changes.
    """
    its_id = id_of_name(store, version.name)
    examples = (
        (case, case_as_example(case, version.name, its_id, version.created_at))
        for case in store.datasets.cases(version).with_references()
    )
    return {example["id"]: (case, example) for case, example in examples}


def homes_of(store: Store, example_ids: Iterable[str]) -> list[tuple[LangSmithDataset, set[str]]]:
    """Group examples by their datasets, for a change. Each has to be in exactly one."""
    wanted = set(map(as_uuid, example_ids))
    homes = [(it, wanted & examples_of(store, it.latest).keys()) for it in searched_datasets(store)]
    for example_id in wanted:
        if not (names := [dataset.latest.name for dataset, held in homes if example_id in held]):
            raise NotFoundError(NO_EXAMPLE.fill(id=example_id))
        if len(names) > 1:
            raise ConflictError(_SEVERAL_HOMES.fill(id=example_id, names=first_few(names)))
    return [(dataset, held) for dataset, held in homes if held]


def version_at(dataset: LangSmithDataset, moment: str | None) -> DatasetVersion | None:
    """Find the version that a tag names, or the one that was the latest at a time."""
    if not moment or moment == "latest":
        return dataset.latest
    if number := dataset.details.tags.get(moment):
        return next(it for it in dataset.versions if it.number == number)
    try:
        until = round((seconds(moment) or 0) * 1e6)
    except ValueError:
        return None
    until += 999 * (until % 1000 == 0)  # JavaScript cuts a version's time to the millisecond.
    return next((it for it in reversed(dataset.versions) if round(it.created_at.timestamp() * 1e6) <= until), None)


def version_as_of(dataset: LangSmithDataset, moment: str | None) -> DatasetVersion:
    if version := version_at(dataset, moment):
        return version
    raise NotFoundError(_NO_VERSION.fill(name=dataset.latest.name, moment=moment))


def experiments_on(store: Store, dataset: LangSmithDataset) -> list[LangSmithProject]:
    ids = {it.id for it in dataset.versions}
    return [it for it in store.sessions.all() if it.dataset and it.dataset.id in ids]
