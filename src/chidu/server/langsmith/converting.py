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

from chidu.adapters.inputs import read_input
from chidu.adapters.traces import kind_of, session_in, users_tags
from chidu.datasets.agent_columns import agent_columns_of
from chidu.models.case import Case, example_id
from chidu.models.score import Score, given_score
from chidu.models.trace import UNKNOWN_TRACE, Span, plain_id
from chidu.server.requests import tidy_json_of
from chidu.store.langsmith.feedback import Feedback, FeedbackDetails
from chidu.store.langsmith.otel_runs import RUN_TYPE

_REFERENCE_KEYS = ("reference", "answer", "expected", "expected_answer", "ground_truth", "output", "response")
_UUID_LENGTH = 36
TENANT = str(uuid.UUID(int=1))

SPLITS, _NO_SPLIT = "dataset_split", "base"
"""The key of an example's splits in its metadata, and the split of one that has no other."""

_UNUSED = ("events", "serialized")


def run_as_span(run: dict[str, Any], *, is_patch: bool, project: str | None = None) -> Span:
    order = [plain_id(step[-_UUID_LENGTH:]) for step in (run.get("dotted_order") or "").split(".") if step]
    run_id, parent = hex_id(run["id"]), _optional_id(run.get("parent_run_id")) or next(iter(order[-2:-1]), None)
    is_root = not parent and not is_patch
    metadata = (run.get("extra") or {}).get("metadata") or {}
    if (run_type := run.get("run_type")) and run_type != kind_of(run_type):
        metadata = metadata | {RUN_TYPE: run_type}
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


def feedback_as_score(feedback: dict[str, Any], project: str | None) -> Feedback:
    value, comment = feedback.get("score"), str(feedback.get("comment") or "")
    score = given_score(value, comment)
    if value is None and (feedback.get("error") or (feedback.get("extra") or {}).get("error")):
        score = Score.failed("metric_error", comment)
    label, source = feedback.get("value"), feedback.get("feedback_source") or {}
    run_id, trace_id = _optional_id(feedback.get("run_id")), _optional_id(feedback.get("trace_id"))
    return Feedback(
        id=hex_id(feedback.get("id") or uuid.uuid4()),
        trace_id=trace_id or UNKNOWN_TRACE,
        span_id=run_id,
        name=feedback["key"],
        source="feedback",
        score=score,
        label={"value": label, "correction": feedback["correction"]} if feedback.get("correction") else label,
        details=FeedbackDetails(
            source=source.get("type") or "api",
            source_metadata=source.get("metadata"),
            run_id=run_id or trace_id,
            trace_id=trace_id,
            run_start=seconds(feedback.get("start_time")),
            project=project,
            comparison_id=_optional_id(feedback.get("comparative_experiment_id")),
            group_id=_optional_id(feedback.get("feedback_group_id")),
            extra=feedback.get("extra"),
        ),
    )


def score_as_feedback(score: Feedback, project_id: str | None) -> dict[str, Any]:
    details, label, correction = score.details, score.label, None
    if isinstance(label, dict) and label.keys() == {"value", "correction"}:
        label, correction = label["value"], label["correction"]
    ids = {
        "id": score.id,
        "run_id": details.run_id or score.span_id or score.trace_id,
        "trace_id": details.trace_id or score.trace_id,
        "comparative_experiment_id": details.comparison_id,
        "feedback_group_id": details.group_id,
    }
    return {name: as_uuid(it) if it else None for name, it in ids.items()} | {
        "session_id": project_id,
        "key": score.name,
        "score": score.score.value,
        "value": label if isinstance(label, str | int | float | dict) else None,
        "correction": correction,
        "comment": score.score.reason or None,
        "error": score.score.status == "failed",
        "feedback_source": {"type": details.source, "metadata": details.source_metadata or {}},
        "extra": details.extra,
        "created_at": iso(score.created_at),
        "modified_at": iso(details.modified_at or score.created_at),
    }


def example_as_case(example: dict[str, Any]) -> Case:
    """Convert a LangSmith example to a case.

    The example is kept whole in the metadata, so that the SDK gets back just what it sent.
    """
    inputs, outputs = example.get("inputs") or {}, example.get("outputs")
    question, history = read_input(inputs) or (json.dumps(inputs, ensure_ascii=False), ())
    metadata = dict(example.get("metadata") or {})
    listed = metadata.pop(SPLITS, None)
    split = example.get("split", listed) or ()
    splits = [split] if isinstance(split, str) else list(split)
    source = {"source_run_id": as_uuid(example["source_run_id"])} if example.get("source_run_id") else {}
    return Case(
        id=as_uuid(hex_id(example.get("id") or uuid.uuid4())),
        question=question,
        history=history,
        references=_references(outputs or {}),
        tags=() if splits == [_NO_SPLIT] else tuple(splits),
        metadata=metadata | {"langsmith": {"inputs": inputs, "outputs": outputs} | source},
    )


def case_as_example(case: Case, dataset: str, its_id: str, created_at: datetime) -> dict[str, Any]:
    metadata: dict[str, Any] = case.metadata | agent_columns_of(case) | {SPLITS: list(case.tags or [_NO_SPLIT])}
    reference = next(iter(case.references), None)
    ours = {"inputs": {"question": case.question}, "outputs": reference and {"answer": reference}}
    sent = metadata.pop("langsmith", None)
    if not isinstance(sent, dict) or example_as_case(sent).question != case.question:
        sent = ours
    elif _references(sent.get("outputs") or {}) != case.references:  # It has been corrected here since.
        keys = [key for key in _REFERENCE_KEYS if key in (sent.get("outputs") or {})]
        sent = sent | {"outputs": (sent.get("outputs") or {}) | {next(iter(keys), "answer"): reference}}
    times = dict.fromkeys(("created_at", "modified_at"), created_at.isoformat())
    return {"id": as_uuid(case.id, dataset), "dataset_id": its_id, "metadata": metadata, **sent, **times}


def _references(outputs: dict[str, Any]) -> tuple[str, ...]:
    named = [outputs[key] for key in _REFERENCE_KEYS if key in outputs] or list(outputs.values())[: len(outputs) == 1]
    found = named[0] if named else outputs
    texts = found if isinstance(found, list) and all(isinstance(it, str) for it in found) else [found]
    return tuple(
        it if isinstance(it, str) else json.dumps(it, ensure_ascii=False) for it in texts if it not in (None, "", {})
    )


def dataset_id(name: str, deletions: int) -> str:
    return as_uuid(f"dataset {name}" + f"\n{deletions}" * bool(deletions))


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


def hex_id(written: Any) -> str:
    return uuid.UUID(str(written)).hex


def _optional_id(written: Any) -> str | None:
    return hex_id(written) if written else None


def parts_in(body: bytes, content_type: str) -> list[tuple[str, bytes, bytes | None]]:
    """Parse a multipart body into each part's name, content and file name."""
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
    return [
        ((it.field_name or b"").decode(), it.value or b"", None)
        if isinstance(it, Field)
        else (it.field_name.decode(), it.file_object.getvalue(), it.file_name)
        for it in parts
    ]


def objects_in(body: bytes, content_type: str, words_in_a_key: int) -> dict[tuple[str, ...], dict[str, Any]]:
    """Parse a multipart body into objects, putting back the fields that were sent as separate parts.

    Each object's key is the first words of its parts' names. An attachment is only noted, as True.
    """
    objects: defaultdict[tuple[str, ...], dict[str, Any]] = defaultdict(dict)
    for name, content, _ in parts_in(body, content_type):
        words = name.split(".")
        key, rest = tuple(words[:words_in_a_key]), words[words_in_a_key:]
        if "attachment" in words[:2]:
            objects[key]["attachments"] = True
        elif not set(rest) & set(_UNUSED):
            value = tidy_json_of(content)
            objects[key] |= {rest[0]: value} if rest else {name: it for name, it in value.items() if it is not None}
    return objects
