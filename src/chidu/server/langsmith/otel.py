"""Read the attributes that LangSmith's SDKs give a span when LANGSMITH_TRACING_MODE is otel."""

import contextlib
import functools
import json
from collections import defaultdict
from typing import Any

from chidu.adapters.json_values import TooDeepError, parse_json, tidied
from chidu.adapters.traces import kind_of, session_in, users_tags
from chidu.models.trace import plain_id
from chidu.server.langsmith.catalog import examples_of
from chidu.store import Store
from chidu.store.langsmith.otel_runs import RUN_TYPE
from chidu.tracing.conventions import read_attributes

_METADATA = "langsmith.metadata."


def is_also_sent_as_a_run(attributes: dict[str, Any]) -> bool:
    """In hybrid mode the SDK sends each run to its endpoint in both forms, and keeping both would count it twice."""

    def setting(name: str) -> str:
        values = (attributes.get(f"{_METADATA}{prefix}_{name}") for prefix in ("LANGSMITH", "LANGCHAIN"))
        return str(next(filter(None, values), "")).lower()

    if mode := setting("TRACING_MODE"):
        return mode == "hybrid"
    is_python = "langsmith.traceable" not in attributes  # The npm package has no hybrid mode.
    return is_python and setting("OTEL_ENABLED") in ("true", "1") and setting("OTEL_ONLY") not in ("true", "1")


class RunReader:
    """Reads the spans of one request, looking up each project once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._session = functools.cache(store.sessions.find)
        self._examples = functools.cache(self._examples_by_inputs)

    def fields(self, attributes: dict[str, Any], exception: dict[str, Any], is_root: bool) -> dict[str, Any]:
        """Convert a run's attributes to a `Span`'s fields. This empties `attributes`."""
        own = {key: attributes.pop(key) for key in list(attributes) if key.startswith("langsmith.")}
        metadata = {key.removeprefix(_METADATA): _decoded(it) for key, it in own.items() if key.startswith(_METADATA)}
        if usage := own.get("langsmith.usage_metadata"):
            metadata["usage_metadata"] = _decoded(usage)
        given, returned = (_decoded(attributes.pop(key, None)) for key in ("gen_ai.prompt", "gen_ai.completion"))
        run_type, usual = str(own[RUN_TYPE]).lower(), read_attributes(attributes)
        project = own.get("langsmith.trace.session_name")
        if not project and (session_id := own.get("langsmith.trace.session_id")):
            project = (session := self._session(str(session_id))) and session.name
        example_id = own.get("langsmith.reference_example_id")
        if not example_id and project and is_root and "example_version" in metadata:
            example_id = self._example_with(str(project), given)
        tags = own.get("langsmith.span.tags") or ""
        found = {
            "name": own.get("langsmith.trace.name"),
            "kind": kind_of(run_type),
            "input": given,
            "output": returned,
            "error": exception.get("exception.message"),
            "tags": users_tags(tags if isinstance(tags, list) else filter(None, str(tags).split(", "))),
            "session": session_in(metadata),
            "project": project and str(project),
            "example_id": example_id and plain_id(example_id),
            "metadata": (usual["metadata"] or {}) | metadata | {RUN_TYPE: run_type},
        }
        # A chain that passes on a model's message is given that message's tokens as well.
        of_a_model = {} if run_type == "llm" else {"usage": None, "model": None}
        fields = usual | {name: it for name, it in found.items() if it} | of_a_model
        if own.get("langsmith.is_root") is True:
            return fields | {"parent_id": None}
        parent_id = own.get("langsmith.traceable_parent_otel_span_id")
        return fields | {"parent_id": str(parent_id)} if parent_id else fields

    def _example_with(self, project: str, inputs: Any) -> str | None:
        """The Python SDK leaves out a run's example, so it is told by its inputs, unless several have the same."""
        if isinstance(inputs, dict) and set(inputs) == {"inputs"} and _key(inputs) not in self._examples(project):
            inputs = inputs["inputs"]  # A target that is itself traceable names its argument.
        ids = self._examples(project).get(_key(inputs), [])
        return ids[0] if len(ids) == 1 else None

    def _examples_by_inputs(self, project: str) -> dict[str, list[str]]:
        session, found = self._store.sessions.named(project), defaultdict(list)
        if session and session.dataset:
            for example_id, (_, example) in examples_of(self._store, session.dataset).items():
                found[_key(example["inputs"])].append(example_id)
        return found


def _key(inputs: Any) -> str:
    return json.dumps(inputs, sort_keys=True)


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError, TooDeepError):
            return tidied(parse_json(value))
    return value
