"""Fit the keyless judges' weights, and show how they do on groups that were held out.

    python benchmarks/fit_judge.py DATA --odds odds.jsonl --write

Each of five folds of groups is judged with weights fitted to the other four. The weights that ship are fitted to all.
"""

import argparse
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from judge_fitting import FOLDS, PAIRS, Example, fit, log_odds
from labelled_sets import Verdict, agreement, inquiry_of, print_cascade, print_confidence, read_sets
from measuring import print_table
from minimal_pairs import pairs

from chidu.judges.keyless import entailment, weighing
from chidu.judges.keyless.correctness import candidates
from chidu.judges.keyless.entailment import Infer, Odds
from chidu.judges.keyless.grading import settled_at_once
from chidu.judges.keyless.grounding import checked_claims
from chidu.judges.keyless.support import by_rule


def remembering(file: Path | None) -> Infer:
    """The model, with its answers kept in a file: they take most of the time, and no weight changes them."""
    lines = map(json.loads, file.read_text("utf-8").splitlines()) if file and file.exists() else ()
    known, lock = {(premise, claim): Odds(*odds) for premise, claim, odds in lines}, threading.Lock()

    def infer(*pair: str) -> Odds:
        if pair not in known:
            known[pair] = entailment.load(None).infer(*pair)
            if file:
                with lock, file.open("a", encoding="utf-8") as stream:
                    print(json.dumps([*pair, known[pair]]), file=stream)
        return known[pair]

    return infer


def example_of(source: str, row: dict, infer: Infer | None) -> Example:
    inquiry = inquiry_of(row)
    if inquiry.kind == "grounding":
        weighings = [found.weighing or by_rule(found) for _, found in checked_claims(inquiry, infer)]
        return Example(source, row, weighings, None if weighings else 0.001)
    if settled := settled_at_once(inquiry):
        return Example(source, row, [], settled[0])
    found = candidates(inquiry.question, inquiry.answer, list(filter(str.strip, inquiry.references)), infer)
    return Example(source, row, [it.weighing for it in found])


def held_out(task: str, examples: list[Example], infer: Infer | None) -> dict[str, list[Verdict]]:
    table: dict[str, list[Verdict]] = {example.source: [] for example in examples}
    for fold in range(FOLDS):
        weights = fit(task, [it for it in examples if it.fold != fold], infer)
        unseen = [it for it in examples if it.fold == fold]
        for example, odds in zip(unseen, log_odds(task, unseen, weights, infer), strict=True):
            table[example.source].append(Verdict(example.row, odds > 0, weighing.confidence(odds)))
    return {f"{task}, {name}" if name == PAIRS else name: verdicts for name, verdicts in table.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with correctness-*.jsonl and faithfulness-*.jsonl")
    parser.add_argument("--judge", choices=["rules", "local"], action="append", help="by default both")
    parser.add_argument("--odds", type=Path, help="a file in which to keep the model's answers between runs")
    parser.add_argument("--write", action="store_true", help="replace the package's weights.json")
    given = parser.parse_args()
    for judge in given.judge or ["rules", "local"]:
        infer, table = remembering(given.odds) if judge == "local" else None, {}
        for task in ("faithfulness", "correctness"):  # Which side an answer takes is a question of support.
            sets = read_sets(given.data, task) | {PAIRS: pairs(task)}
            sources, rows = zip(*((name, row) for name, its in sets.items() for row in its), strict=True)
            with ThreadPoolExecutor(8 if infer else 1) as threads:
                examples = list(threads.map(example_of, sources, rows, [infer] * len(rows)))
            if given.write:
                shipped = json.loads(weighing.WEIGHTS.read_bytes())
                shipped[task][judge] = fit(task, examples, infer)
                weighing.WEIGHTS.write_text(json.dumps(shipped, indent=1) + "\n", encoding="utf-8")
                weighing.weights_for.cache_clear()
            table |= held_out(task, examples, infer)
        print_table(
            [judge, "Rows", "Balanced accuracy"], [[name, len(its), agreement(its)] for name, its in table.items()]
        )
        print_confidence(table)
        print_cascade(table)


if __name__ == "__main__":
    main()
