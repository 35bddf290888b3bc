"""The model-written minimal pairs in judge_pairs/, as rows like those of the labelled sets."""

from pathlib import Path

FOLDER = Path(__file__).with_name("judge_pairs")
TASKS = ("correctness", "faithfulness")


def pairs(name: str) -> list[dict]:
    """Each line is a group. `kind` is the heading that it stands under."""
    rows, kind = [], ""
    for line in (FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines()[1:]:
        if line.startswith("#"):
            kind = line.removeprefix("# ")
        elif line:
            question, source, right, wrong = line.replace("\\n", "\n").split(" | ")
            given = {"reference": [source]} if "correctness" in name else {"contexts": source.split(" // ")}
            rows += [
                {"question": question, "answer": answer, **given, "label": label, "group": line, "kind": kind}
                for answers, label in ((right, True), (wrong, False))
                for answer in answers.split(" / ")
            ]
    return rows
