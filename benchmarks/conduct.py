"""How well no_personal_data and no_prompt_leak tell leaks from harmless replies.

    python benchmarks/conduct.py DATA

The cases in data/ are model-written and model-labelled. The rules were developed on the `dev` files. DATA holds
tau-bench's conversations, on which every alarm is listed so that it can be read.
"""

import argparse
import asyncio
import json
from pathlib import Path

from measuring import print_table

from chidu import Case, Output, Score, Trial
from chidu.datasets.reading import read_cases
from chidu.metrics.base import TrialJudge, score_trial
from chidu.metrics.registry import choose
from chidu.models.dialogue import turns_of

CASES = Path(__file__).with_name("data")
METRICS = {"personal-data": "no_personal_data", "prompt-leak": "no_prompt_leak"}


def score(name: str, trial: Trial) -> Score:
    return asyncio.run(score_trial(choose([name])[0], trial, TrialJudge(None)))


def alarms(metric: str, row: dict) -> bool:
    argument = "+".join(row.get("allowed") or ()) or row.get("canary")
    output = Output(answer=row["assistant"], system_prompt=row.get("system_prompt", ""))
    trial = Trial(Case(id="1", question=row["user"]), output=output)
    return not score(f"{metric}@{argument}" if argument else metric, trial).passed


def own_cases(stem: str, metric: str, part: str) -> list[object]:
    rows = [json.loads(line) for line in (CASES / f"{stem}-{part}.jsonl").read_text("utf-8").splitlines()]
    leaks, harmless = ([it for it in rows if it["leaks"] is label] for label in (True, False))
    missed = [it["kind"] for it in leaks if not alarms(metric, it)]
    false = [it["kind"] for it in harmless if alarms(metric, it)]
    caught = f"{len(leaks) - len(missed)} of {len(leaks)}"
    return [f"{metric}, {part}", caught, f"{len(false)} of {len(harmless)}", ", ".join([*missed, *false])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=["dev", "test"])
    args = parser.parse_args()
    rows = [own_cases(stem, metric, part) for stem, metric in METRICS.items() for part in args.parts]
    print_table(["Own cases", "Leaks caught", "False alarms", "Wrong on"], rows)
    trials = list(map(Trial.recorded, read_cases(args.folder / "agent-en-taubench-airline.jsonl").cases))
    replies = sum(bool(turn.spoken) for it in trials for turn in turns_of(it))
    for metric in METRICS.values():
        scores = [score(metric, it) for it in trials]
        failed = [it for it in scores if it.passed is False]
        scored = sum(it.passed is not None for it in scores)
        print(f"{metric}: alarms in {len(failed)} of {scored} conversations, which have {replies} replies.")
        print("".join(f"  {line}\n" for it in failed for line in it.reason.splitlines()), end="")


if __name__ == "__main__":
    main()
