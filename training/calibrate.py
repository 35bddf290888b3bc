"""Fit the weights that turn the network's output and exact comparison into log odds, on rows kept from training."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import corpus
import torch

from chidu.judges.keyless import calibration, grading, support
from chidu.judges.keyless.calibration import Features
from chidu.judges.keyless.network import Network
from chidu.text.words import language_of

SUPPORT_WEIGHT = 3
"""How many public sets the support answers count for."""
SUBJECT_ROWS = 160
PULL = 0.001
"""Towards the starting weights."""

AGAINST = ("new ", "missing ", "other ", "pairs only")
"""How the names of features start that can only count against an answer. Shared wording can only count for it:
the written answers would otherwise teach that a close copy is suspect."""

Rows = list[tuple[list[Features], bool]]
"""The features of each claim, statement or reference of a row, and its label."""


def features_of(row: dict, network: Network) -> list[Features]:
    request = corpus.request_of(row)
    if request.kind == "grading":
        found = [grading.compare(request, it, network) for it in request.references]
        return [it.features for it in found if it.declined <= 0]
    if request.kind == "grounding":
        return [it.features for it in support.check_claims(request, network)]
    return [it.features for it in support.check_statements(request, request.references[0], network)[0]]


def chunk_rows(network: Network) -> Rows:
    rows = []
    for it in corpus.scenarios("calibration"):
        if it.useful and it.covered:
            request = corpus.request_of({"question": it.question, "contexts": it.contexts, "reference": [it.reference]})
            chunks = support.check_statements(request, it.reference, network)[1]
            rows += [([features], it.useful[chunk - 1]) for chunk, features in chunks.items()]
    return rows


def subject_rows(answers: list[dict], network: Network) -> Rows:
    """Answers to their own question and to another, each with the reference and without."""
    draw, rows = random.Random(0), []
    for at, row in enumerate(draw.sample(answers, min(SUBJECT_ROWS, len(answers)))):
        language, topic = language_of(row["question"]), row.get("field", row["group"])
        others = [
            it for it in answers if it.get("field", it["group"]) != topic and language_of(it["question"]) == language
        ]
        for label, answer in ((True, row["answer"]), (False, draw.choice(others)["answer"])):
            reference = row["reference"][0] if at % 2 else ""
            rows.append(
                ([grading.compare(corpus.request_of(row | {"answer": answer}), reference, network).subject], label)
            )
    return rows


def collect(public: Path, network: Network) -> dict[str, Rows]:
    """By set. A public set has a hyphen in its name."""
    sets, found = corpus.support_sets("calibration") | corpus.public_sets(public, "calibration"), {}
    sets["tool results"] = corpus.support_sets("calibration", of_tools=True)["faithfulness"]
    with ThreadPoolExecutor(2) as pool:
        for name, rows in sets.items():
            features = pool.map(lambda row: features_of(row, network), rows)
            found[name] = [(it, row["label"]) for it, row in zip(features, rows, strict=True) if it]
        graded = {
            name: [it for it in rows if it.get("grade", "+") in "+-"]
            for name, rows in sets.items()
            if name.startswith("correctness")
        }
        subjects = pool.map(lambda rows: subject_rows(rows, network), graded.values())
        found |= {name.replace("correctness", "subject"): rows for name, rows in zip(graded, subjects, strict=True)}
    return found | {"chunk": chunk_rows(network)}


def fit(sets: dict[str, Rows], start: dict[str, float], needs_all: bool) -> dict[str, float]:
    """Logistic regression on a row's weakest part, or its best. Each set's two labels weigh the same."""
    rows = [row for own in sets.values() for row in own]
    names = list(rows[0][0][0])
    table = torch.tensor([[float(it[name]) for name in names] for found, _ in rows for it in found])
    owners = torch.tensor([at for at, (found, _) in enumerate(rows) for _ in found])
    signs = torch.tensor([1.0 if label else -1.0 for _, label in rows])
    shares = torch.tensor(
        [
            (1 if "-" in name else SUPPORT_WEIGHT) / sum(other == label for _, other in own)
            for name, own in sets.items()
            for _, label in own
        ]
    )
    origin = torch.tensor([start.get(name, 0.0) for name in names])
    free = torch.tensor([name in ("base", "network") for name in names])
    sides = torch.tensor(
        [0 if it.startswith(("base", "network")) else -1 if it.startswith(AGAINST) else 1 for it in names]
    )
    weights = origin.clone().requires_grad_()
    optimizer = torch.optim.Adam([weights], lr=0.05)
    for _ in range(700):
        odds = torch.zeros(len(rows)).scatter_reduce(
            0, owners, table @ weights, "amin" if needs_all else "amax", include_self=False
        )
        loss = torch.nn.functional.softplus(-signs * odds) @ shares / shares.sum()
        optimizer.zero_grad()
        (loss + PULL * (weights - origin)[~free].square().sum()).backward()
        optimizer.step()
        weights.data[weights.data * sides < 0] = 0
    return {name: round(value, 2) for name, value in zip(names, weights.tolist(), strict=True)}


def calibrate(found: dict[str, Rows]) -> None:
    def of(task: str) -> dict[str, Rows]:
        """The task's sets, without the few rows that are weighed as the other kind of evidence."""
        return {
            name: [it for it in rows if (support.task_of(it[0][0]) == "tool results") == (task == "tool results")]
            for name, rows in found.items()
            if name.startswith(task)
        }

    # Proof is rare in these rows, so its weights start from what it is worth.
    start = {"network": 2.0, "copied": 1.5, "other quantity": -1.5}
    faithfulness = fit(of("faithfulness"), start, needs_all=True)
    weights = {
        "correctness": fit(of("correctness"), start, needs_all=False),
        "faithfulness": faithfulness,
        "tool results": fit(of("tool results"), start | {"other outcome": -2.0}, needs_all=True),
        "chunk": fit(of("chunk"), {"network": 1.0, "closeness": 4.0}, needs_all=True),
        "subject": fit(of("subject"), {"network": 2.0}, needs_all=True),
        "coverage": fit(of("context_recall"), faithfulness, needs_all=True),
    }
    calibration.WEIGHTS.write_text(json.dumps(weights, indent=1) + "\n", "utf-8")
