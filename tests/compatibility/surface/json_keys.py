"""The keys that `--json` prints, from running each command on a released store."""

import json
import shutil
from pathlib import Path
from typing import Any

from compatibility.surface import Facts
from compatibility.surface.settings import commands
from stand_in_client import StandIn
from support import chidu_cli, write, write_rows

import chidu

_STORE = Path(__file__).parents[1] / "released/8f2edbb/chidu.db"
_KEYED_BY_NAMES = ("changed", "diagnoses", "metrics", "scores", "tags", "unread", "unsure_diagnoses")
_USERS_OWN = ("arguments", "input", "metadata", "output")
_ROWS = [
    {"id": "1", "question": "When do you open?", "reference": "9 am", "response": "At 9 am.", "label": "yes"},
    {"id": "2", "question": "When do you open?", "reference": "8 am", "response": "At 9 am.", "label": "yes"},
]


def json_facts(llm: StandIn) -> Facts:
    Path(".chidu").mkdir(exist_ok=True), shutil.copy(_STORE, ".chidu")
    write_rows("rows.jsonl", [row | {"contexts": ["We open at 9 am."]} for row in _ROWS])
    write(
        "shop.md", "# Returns\n\nThe shop takes returns for 15 days after delivery, and refunds them within 3 days.\n"
    )
    (trace,) = chidu.search_traces(scores="feedback=0").items
    calls = {
        "compare": [["by rules", "by rules", "--pairwise", *llm.flags]],
        "dataset check": [["rows.jsonl"]],
        "dataset diff": [["faq"]],
        "dataset generate": [["shop.md", "--cases", 1, "--output", "written.jsonl", *llm.flags]],
        "dataset list": [[]],
        "gate": [["提示词-v1", "--min", "correctness=0.1"]],
        "judge calibrate": [["rescored", "--to", "labels.csv"], ["--labels", "rows.jsonl", "--judge", "rules"]],
        "judge check": [llm.flags],
        "list": [[]],
        "rescore": [["unfinished", "--judge", "rules"]],
        "rule list": [[]],
        "run": [["rows.jsonl", "--judge", "rules"], ["rows.jsonl", "--dry-run", *llm.flags]],
        "show": [["提示词-v1"], ["unfinished"]],
        "trace list": [[]],
        "trace show": [[trace.id]],
    }
    with_json = {name for name, command in commands() if any("--json" in it.opts for it in command.params)}
    assert with_json == {f"chidu {command}" for command in calls}, "Each command that has --json needs a call here."
    for command, variants in calls.items():
        for arguments in variants:
            status = 1 if command == "dataset check" else 0  # The rows clash, so that there are faults to print.
            printed = chidu_cli(*command.split(), *arguments, "--json", expect=status).stdout
            yield from _keys(f"chidu {command} --json ", json.loads(printed))


def _keys(name: str, value: Any) -> Facts:
    parent = name.rpartition(".")[2]
    if parent in _USERS_OWN:
        return
    if isinstance(value, list):
        for item in value:
            yield from _keys(f"{name}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            place = f"{name}.{'*' if parent in _KEYED_BY_NAMES else key}"
            yield place, ""
            yield from _keys(place, item)
