"""All the labelled data, and which part of it trains, calibrates and tests."""

import hashlib
import json
import re
from functools import cache
from pathlib import Path

from scenarios import Answer, Piece, Scenario, read_scenarios

from chidu.models.verdict import CoverageRequest, GradingRequest, GroundingRequest

DATA = Path(__file__).with_name("data")
PARTS = ("train", "calibration", "test")
MEASURE_ONLY = "correctness-zh-llmeval2"
"""It states no licence."""


def _percentile(name: str) -> int:
    return int(hashlib.sha256(f"chidu:{name}".encode()).hexdigest()[:8], 16) % 100


@cache
def scenarios(part: str) -> list[Scenario]:
    """Split by field. `test.txt` and `calibration.txt` have fields of their own, and were written apart."""
    support = [it for it in _support_answers() if part == PARTS[_percentile(it.field_name) < 25]]
    return _read(DATA, part) + support


@cache
def tool_scenarios(part: str) -> list[Scenario]:
    """Those whose evidence is the results of tool calls."""
    return _read(DATA / "tools", part)


def _read(folder: Path, part: str) -> list[Scenario]:
    files = [file for file in sorted(folder.glob("*.txt")) if part == (file.stem if file.stem in PARTS else "train")]
    return [it for file in files for it in read_scenarios(file)]


def public_sets(folder: Path, part: str) -> dict[str, list[dict]]:
    """The rows of each set that people labelled, split by group: half train, a fifth calibrate, the rest test."""

    def part_of(name: str, row: dict) -> str:
        place = 100 if name == MEASURE_ONLY else _percentile(row["group"])
        return PARTS[(place >= 50) + (place >= 70)]

    files = sorted([*folder.glob("correctness-*.jsonl"), *folder.glob("faithfulness-*.jsonl")])
    if not files:
        raise SystemExit(f"{folder} holds none of the public sets.")
    rows = {file.stem: list(map(json.loads, file.read_text("utf-8").strip().split("\n"))) for file in files}
    split = {name: [row for row in found if part_of(name, row) == part] for name, found in rows.items()}
    return {name: found for name, found in split.items() if found}


def support_sets(part: str, of_tools: bool = False) -> dict[str, list[dict]]:
    """The scenarios as rows like those of the public sets, by metric."""
    sets: dict[str, list[dict]] = {"faithfulness": [], "correctness": [], "context_recall": []}
    for it in tool_scenarios(part) if of_tools else scenarios(part):
        shared = {"question": it.question, "group": it.question, "field": it.field_name}
        if it.contexts:
            recall = {"contexts": it.contexts, "reference": [it.reference], "label": it.covered}
            sets["context_recall"].append(shared | recall)
        for answer in it.answers:
            kinds = sorted({piece.kind for piece in answer.pieces if piece.role == "bad"})
            row = shared | {"answer": answer.text, "grade": answer.grade, "kinds": kinds}
            sets["correctness"].append(row | {"reference": [it.reference], "label": answer.grade == "+"})
            if it.contexts and answer.grade != "0":
                sets["faithfulness"].append(row | {"contexts": it.contexts, "label": not kinds})
    return sets


def request_of(row: dict) -> GradingRequest | GroundingRequest | CoverageRequest:
    question = row.get("question") or ""
    if "answer" not in row:
        return CoverageRequest(question=question, contexts=row["contexts"], references=row["reference"])
    if "reference" in row:
        return GradingRequest(question=question, answer=row["answer"], references=row["reference"])
    return GroundingRequest(question=question, answer=row["answer"], contexts=row["contexts"])


def phrases(role: str) -> list[str]:
    return (DATA / "phrases" / f"{role}.txt").read_text("utf-8").strip().split("\n")


def _support_answers() -> list[Scenario]:
    def answer(given: dict) -> Answer:
        if given["faithful"] is None:
            return Answer("0", (Piece(given["answer"], "unmarked"),))
        marked = "|".join(map(re.escape, given["bad"])) or "(?!)"
        kind = "invented" if re.search("invent|guess|unsupported|ungrounded", given["kind"]) else "entity"
        split = enumerate(re.split(f"({marked})", given["answer"]))
        pieces = [Piece(text, "bad", kind) if at % 2 else Piece(text, "unmarked") for at, text in split if text]
        return Answer("+" if given["correct"] else "?", tuple(pieces))

    lines = (DATA / "support-answers.jsonl").read_text("utf-8").strip().split("\n")
    return [
        Scenario(
            it["field"],
            it["question"],
            it["contexts"],
            None,
            it["evidence_retrieved"],
            it["reference"],
            [answer(given) for given in it["answers"]],
        )
        for it in map(json.loads, lines)
    ]
