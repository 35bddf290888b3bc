"""Add, change and remove examples. They are the cases of chidu's own datasets, so each change is a new version."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, Literal

import jsonschema
import referencing
from fastapi import Depends
from pydantic import Field
from referencing.exceptions import Unresolvable

from chidu.adapters.inputs import read_input
from chidu.datasets.agent_columns import agent_columns_of
from chidu.errors import ChiduError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.case import Case, CaseSet
from chidu.models.run import DatasetVersion
from chidu.models.trace import TraceQuery
from chidu.server.langsmith.catalog import NO_EXAMPLE, Example, examples_of, find_dataset, homes_of, id_of, id_of_name
from chidu.server.langsmith.converting import SPLITS, as_uuid, case_as_example, example_as_case
from chidu.server.langsmith.run_search import described, find_run
from chidu.server.langsmith.strict import Id, Strict, unsupported
from chidu.server.requests import Calling, Stored
from chidu.store import Store
from chidu.store.langsmith.datasets import LangSmithDataset

_BREACH = Phrase(
    "An example's {part} do not fit the dataset's schema, so nothing was saved: {error}.",
    "有样例的 {part} 不符合数据集的 schema，因此没有保存：{error}。",
)


class SentExample(Strict):
    id: Id | None = None
    dataset_id: Id | None = None
    inputs: dict[str, Any] | None = None
    outputs: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    split: str | list[str] | None = None
    source_run_id: Id | None = None
    use_source_run_io: bool | None = None
    created_at: Any = None
    modified_at: Any = None
    """An example has the time of its version, whatever is sent."""

    def given(self) -> Example:
        return {name: it for name, it in self if it is not None}


class Operation(Strict):
    """A change to one entry of an example's metadata."""

    key: str
    operation: Literal["set", "array_add", "array_remove", "SET", "ARRAY_ADD", "ARRAY_REMOVE"]
    value: Any = None
    values: list[str] = Field(default_factory=list)

    def applied(self, metadata: dict[str, Any]) -> dict[str, Any]:
        if self.operation.lower() == "set":
            return metadata | {self.key: self.value}
        there = metadata.get(self.key, [])
        rest = [it for it in (there if isinstance(there, list) else [there]) if it not in self.values]
        return metadata | {self.key: rest + self.values * (self.operation.lower() == "array_add")}


class Editor:
    """Edits the examples of datasets. Each change makes a new version, credited to `author`."""

    def __init__(self, store: Store, author: str | None) -> None:
        self._store, self._author = store, author

    def add(self, examples: Sequence[SentExample]) -> list[Example]:
        by_dataset = defaultdict(list)
        for sent in examples:
            example = sent.given()
            if sent.use_source_run_io:
                (run,) = described(self._store, [find_run(self._store, example["source_run_id"])])
                example = {part: run[part] for part in ("inputs", "outputs")} | example
            if len(examples) == 1 and not example.get("source_run_id") and (copied := self._run_copied_by(example)):
                example["source_run_id"] = copied
            by_dataset[example["dataset_id"]].append(example)
        homes = ((find_dataset(self._store, wanted_id), its) for wanted_id, its in by_dataset.items())
        named = {dataset.latest.name: [_as_case(dataset, it) for it in its] for dataset, its in homes}
        return [added for name, cases in named.items() for added in self._put(name, cases)]

    def change(self, dataset: LangSmithDataset, changes: Iterable[SentExample]) -> list[Example]:
        cases = []
        for change in changes:
            if change.dataset_id and as_uuid(change.dataset_id) != id_of(dataset):
                raise unsupported("'dataset_id'")
            case, example = self._known(dataset, change.id or "")
            splits = {} if SPLITS in (change.metadata or ()) else {"split": case.tags}
            new = _as_case(dataset, example | splits | change.given())
            shown = agent_columns_of(case)  # They are in the example's metadata, but are fields of the case.
            new = new.model_copy(
                update={"metadata": {k: it for k, it in new.metadata.items() if shown.get(k, ...) != it}}
            )
            cases.append(case.model_copy(update={name: getattr(new, name) for name in new.model_fields_set - {"id"}}))
        return self._put(dataset.latest.name, cases)

    def change_metadata(self, dataset: LangSmithDataset, ids: Iterable[str], operations: Sequence[Operation]) -> None:
        changes = []
        for example_id in ids:
            metadata = self._known(dataset, example_id)[1]["metadata"]
            for operation in operations:
                metadata = operation.applied(metadata)
            changes.append(SentExample(id=example_id, metadata=metadata))
        self.change(dataset, changes)

    def remove(self, example_ids: Iterable[str]) -> None:
        """Remove examples. If any of them is unknown, none is removed."""
        for dataset, held in homes_of(self._store, example_ids):
            self._remove_from(dataset.latest.name, held)

    def _run_copied_by(self, example: Example) -> str | None:
        """`create_example_from_run` does not name its run, and an example has to be erased with it."""
        said = example.get("inputs"), example.get("outputs")
        if not all(said) or not (asked := read_input(said[0])):
            return None
        traces = self._store.traces
        words = [it[:20] for it in asked[0].replace("\0", " ").split()[:10]]
        found = traces.search(TraceQuery(text=" ".join(words))).items
        steps = (step for it in found for step in traces.spans_of(it.id) if len(step.id) == 32 and not step.example_id)
        return next((it.id for it in steps if (it.input, it.output) == said), None)

    def _remove_from(self, name: str, ids: set[str]) -> None:
        self._revise(name, lambda cases: [it for it in cases if as_uuid(it.id, name) not in ids])

    def _known(self, dataset: LangSmithDataset, example_id: str) -> tuple[Case, Example]:
        if known := examples_of(self._store, dataset.latest).get(as_uuid(example_id)):
            return known
        raise NotFoundError(NO_EXAMPLE.fill(id=as_uuid(example_id)))

    def _put(self, name: str, new: Sequence[Case]) -> list[Example]:
        """Add or replace cases by id, so that a request sent twice adds nothing."""
        version = self._revise(name, lambda cases: list({as_uuid(it.id, name): it for it in (*cases, *new)}.values()))
        its_id = id_of_name(self._store, name)
        return [case_as_example(case, name, its_id, version.created_at) for case in new]

    def _revise(self, name: str, change: Callable[[list[Case]], list[Case]]) -> DatasetVersion:
        def revised(current: CaseSet) -> list[Case]:
            cases = change(list(current.with_references()))
            if not current.answers_may_be_references:
                return cases
            return [it.model_copy(update={"answer": next(iter(it.references), None), "references": ()}) for it in cases]

        return self._store.datasets.revise(name, revised, self._author)[0]


def _as_case(dataset: LangSmithDataset, example: Example) -> Case:
    for part, schema in (("inputs", dataset.details.inputs_schema), ("outputs", dataset.details.outputs_schema)):
        if schema and example.get(part) is not None:
            # With a registry of its own, a $ref is never fetched.
            validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
            try:
                validator.validate(example[part])
            except (
                jsonschema.ValidationError,
                jsonschema.exceptions.UnknownType,
                Unresolvable,
                RecursionError,
            ) as error:
                raise ChiduError(_BREACH.fill(part=part, error=str(error).partition("\n")[0][:300])) from None
    return example_as_case(example)


async def _editor(store: Stored, caller: Calling) -> Editor:
    return Editor(store, caller.name)


Editing = Annotated[Editor, Depends(_editor)]
