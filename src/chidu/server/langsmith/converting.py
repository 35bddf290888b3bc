"""Convert LangSmith's runs, feedback, examples and multipart bodies to chidu's types, and back."""

import json
import uuid
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from fastapi import HTTPException
from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, parse_options_header

from chidu.adapters.messages import read_input
from chidu.adapters.traces import TraceTree, kind_of, session_in, users_tags
from chidu.datasets.agent_columns import agent_columns_of
from chidu.models.case import Case, example_id
from chidu.models.score import Score, given_score
from chidu.models.trace import UNKNOWN_TRACE, Span, TraceScore, plain_id
from chidu.server.requests import tidy_json_of

_REFERENCE_KEYS = ("reference", "answer", "expected", "expected_answer", "ground_truth", "output", "response")
_UUID_LENGTH = 36
TENANT = str(uuid.UUID(int=1))

_UNUSED = ("events", "serialized")


def run_as_span(run: dict[str, Any], *, is_patch: bool, project: str | None = None) -> Span:
    order = [plain_id(step[-_UUID_LENGTH:]) for step in (run.get("dotted_order") or "").split(".") if step]
    run_id, parent = _id(run["id"]), _optional_id(run.get("parent_run_id")) or next(iter(order[-2:-1]), None)
    is_root = not parent and not is_patch
    metadata = (run.get("extra") or {}).get("metadata") or {}
    return Span(
        trace_id=_optional_id(run.get("trace_id")) or next(iter(order), run_id if is_root else UNKNOWN_TRACE),
        id=run_id,
        parent_id=parent,
        name=run.get("name"),
        kind=run.get("run_type") and kind_of(run["run_type"]),
        start=seconds(run.get("start_time")),
        end=seconds(run.get("end_time")),
        input=run.get("inputs") or None,
        output=run.get("outputs") or None,
        error=str(run["error"]) if run.get("error") else None,
        model=metadata.get("ls_model_name") if run.get("run_type") == "llm" else None,
        tags=users_tags(run.get("tags")) or None,
        metadata=metadata or None,
        project=run.get("session_name") or project,
        session=session_in(metadata),
        example_id=_optional_id(run.get("reference_example_id")),
        is_patch=is_patch,
    )


def dotted_orders(tree: TraceTree) -> dict[str, str]:
    """Return each span's `dotted_order`, from which the SDKs rebuild a tree.

    It is the span's start and id, after those of its ancestors.
    """
    orders: dict[str, str] = {}
    for span in tree.spans:
        own = f"{datetime.fromtimestamp(span.start or 0, UTC):%Y%m%dT%H%M%S%fZ}{as_uuid(span.id)}"
        orders[span.id] = f"{orders[span.parent_id]}.{own}" if span.parent_id in orders else own
    return orders


def span_as_run(span: Span, session_id: str, dotted_order: str) -> dict[str, Any]:
    return {
        "dotted_order": dotted_order,
        **{name: as_uuid(it) for name, it in (("id", span.id), ("trace_id", span.trace_id))},
        **{
            name: it and as_uuid(it)
            for name, it in (("parent_run_id", span.parent_id), ("reference_example_id", span.example_id))
        },
        "session_id": session_id,
        "name": span.name or "",
        "run_type": span.kind or "chain",
        "start_time": iso(span.start or 0),
        "end_time": span.end and iso(span.end),
        "inputs": span.input if isinstance(span.input, dict) else {"input": span.input},
        "outputs": span.output if isinstance(span.output, dict | None) else {"output": span.output},
        "error": span.error,
        "tags": span.tags or [],
        "extra": {"metadata": span.metadata or {}},
    }


def feedback_as_score(feedback: dict[str, Any]) -> TraceScore:
    value, comment = feedback.get("score"), str(feedback.get("comment") or "")
    score = given_score(value, comment)
    if value is None and (feedback.get("error") or (feedback.get("extra") or {}).get("error")):
        score = Score.failed("metric_error", comment)
    label = feedback.get("value")
    return TraceScore(
        id=_id(feedback.get("id") or uuid.uuid4()),
        trace_id=_optional_id(feedback.get("trace_id")) or UNKNOWN_TRACE,
        span_id=_optional_id(feedback.get("run_id")),
        name=feedback["key"],
        source="feedback",
        score=score,
        label={"value": label, "correction": feedback["correction"]} if feedback.get("correction") else label,
    )


def score_as_feedback(score: TraceScore) -> dict[str, Any]:
    return {
        "id": as_uuid(score.id),
        "run_id": score.span_id and as_uuid(score.span_id),
        "trace_id": as_uuid(score.trace_id) if score.trace_id else None,
        "key": score.name,
        "score": score.score.value,
        "value": score.label if isinstance(score.label, str | int | float | dict) else None,
        "comment": score.score.reason or None,
        **dict.fromkeys(("created_at", "modified_at"), iso(score.created_at)),
    }


def example_as_case(example: dict[str, Any]) -> Case:
    """Convert a LangSmith example to a case.

    The example is kept whole in the metadata, so that the SDK gets back just what it sent.
    """
    inputs, outputs = example.get("inputs") or {}, example.get("outputs")
    question, history = read_input(inputs) or (json.dumps(inputs, ensure_ascii=False), ())
    split = example.get("split") or ()
    return Case(
        id=as_uuid(_id(example.get("id") or uuid.uuid4())),
        question=question,
        history=history,
        references=_references(outputs or {}),
        tags=(split,) if isinstance(split, str) else split,
        metadata={**(example.get("metadata") or {}), "langsmith": {"inputs": inputs, "outputs": outputs}},
    )


def case_as_example(case: Case, dataset: str, created_at: datetime) -> dict[str, Any]:
    metadata: dict[str, Any] = case.metadata | agent_columns_of(case)
    reference = next(iter(case.references), None)
    ours = {"inputs": {"question": case.question}, "outputs": reference and {"answer": reference}}
    sent = metadata.pop("langsmith", None)
    if not isinstance(sent, dict) or example_as_case(sent).question != case.question:
        sent = ours
    elif _references(sent.get("outputs") or {}) != case.references:  # It has been corrected here since.
        keys = [key for key in _REFERENCE_KEYS if key in (sent.get("outputs") or {})]
        sent = sent | {"outputs": (sent.get("outputs") or {}) | {next(iter(keys), "answer"): reference}}
    times = dict.fromkeys(("created_at", "modified_at"), created_at.isoformat())
    return {"id": as_uuid(case.id, dataset), "dataset_id": dataset_id(dataset), "metadata": metadata, **sent, **times}


def _references(outputs: dict[str, Any]) -> tuple[str, ...]:
    named = [outputs[key] for key in _REFERENCE_KEYS if key in outputs] or list(outputs.values())[: len(outputs) == 1]
    found = named[0] if named else outputs
    texts = found if isinstance(found, list) and all(isinstance(it, str) for it in found) else [found]
    return tuple(
        it if isinstance(it, str) else json.dumps(it, ensure_ascii=False) for it in texts if it not in (None, "", {})
    )


def dataset_id(name: str) -> str:
    return as_uuid(f"dataset {name}")


def as_uuid(text: str, scope: str = "") -> str:
    return str(example_id(text, scope))


def seconds(moment: Any) -> float | None:
    """Convert a LangSmith time to Unix seconds.

    It is ISO text, in UTC unless it says otherwise, or the milliseconds that the npm package sends.
    """
    if not isinstance(moment, str):
        return None if moment is None else moment / 1000
    parsed = datetime.fromisoformat(moment)
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


def _id(written: Any) -> str:
    return uuid.UUID(str(written)).hex


def _optional_id(written: Any) -> str | None:
    return _id(written) if written else None


def objects_in(body: bytes, content_type: str, words_in_a_key: int) -> dict[tuple[str, ...], dict[str, Any]]:
    """Parse a multipart body into objects, putting back the fields that were sent as separate parts.

    Each object's key is the first words of its parts' names.
    """
    boundary, parts = parse_options_header(content_type)[1].get(b"boundary"), list[Any]()
    if not boundary:
        raise HTTPException(415, "This route takes multipart/form-data with a boundary.")
    try:
        parser = FormParser(
            "multipart/form-data",
            parts.append,
            parts.append,
            boundary=boundary,
            config={"MAX_MEMORY_FILE_SIZE": len(body)},
        )
        parser.write(body)
        parser.finalize()
    except FormParserError as error:
        raise HTTPException(400, f"The multipart body is broken: {error}.") from None
    if not body.rstrip().endswith(b"--" + boundary + b"--"):
        raise HTTPException(400, "The multipart body is cut short.")
    objects: defaultdict[tuple[str, ...], dict[str, Any]] = defaultdict(dict)
    for part in parts:
        words = part.field_name.decode().split(".")
        key, rest = tuple(words[:words_in_a_key]), words[words_in_a_key:]
        if not any(word.startswith("attachment") for word in words[:2]) and not set(rest) & set(_UNUSED):
            value = tidy_json_of(part.value or b"" if isinstance(part, Field) else part.file_object.getvalue())
            objects[key] |= {rest[0]: value} if rest else {name: it for name, it in value.items() if it is not None}
    return objects
