"""tau-bench's recorded airline trajectories: the tool metrics, and pass^k against a count made without chidu."""

import argparse
import itertools
import json
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from measuring import print_table

import chidu

METRICS = [
    *("tool_precision", "tool_recall", "tool_arguments"),
    *(f"trajectory_{mode}" for mode in ("strict", "unordered", "subset", "superset")),
    "step_budget@15",
]


def by_enumeration(outcomes: list[list[bool]], k: int) -> tuple[float, float]:
    """pass^k and pass@k, by looking at every choice of k trials."""
    choices = [list(itertools.combinations(trials, k)) for trials in outcomes]
    return fmean(fmean(map(all, each)) for each in choices), fmean(fmean(map(any, each)) for each in choices)


def counted_recall(row: dict) -> float | None:
    made = Counter(call["function"]["name"] for message in row["messages"] for call in message.get("tool_calls") or ())
    wanted = Counter(action["name"] for action in row["expected_actions"])
    return (made & wanted).total() / wanted.total() if wanted else None if made else 1.0


def score_rows(file: Path, rows: list[dict], db: Path) -> None:
    start = time.perf_counter()
    report = chidu.evaluate(file, metrics=METRICS, judge="rules", db=db)
    print(f"{len(rows)} trajectories in {time.perf_counter() - start:.1f} s; diagnoses {report.diagnoses}")
    same = sum(it.scores["tool_recall"].value == counted_recall(row) for it, row in zip(report, rows, strict=True))
    print(f"tool_recall equals a direct count in {same} of {len(rows)}")
    table = []
    for name, metric in report.metrics.items():
        passes = defaultdict(list)
        for result, row in zip(report, rows, strict=True):
            if (passed := result.scores[name].passed) is not None:
                passes[row["label"]].append(passed)
        rates = (f"{fmean(passes[label]):.0%}" for label in (True, False))
        table.append([name, f"{metric.mean:.2f} [{metric.low:.2f}, {metric.high:.2f}]", metric.scored, *rates])
    print_table(["Metric", "Mean", "Scored", "Passes where the task succeeded", "where it failed"], table)


def replay(rows: list[dict], db: Path) -> None:
    """Each task is a case, and its recorded trials are the repeats."""
    trials = defaultdict(list)
    for row in rows:
        trials[str(row["meta"]["task_id"])].append(row)
    waiting = {task: list(its) for task, its in trials.items()}

    def recorded(case: chidu.Case) -> dict:
        row = waiting[case.id].pop()
        return {"answer": row["id"], "transcript": row["messages"]}

    def succeeded(trial: chidu.Trial) -> bool:
        return next(row["label"] for row in trials[trial.case.id] if row["id"] == trial.answer)

    cases = [{"id": task} | {it: its[0][it] for it in ("question", "group")} for task, its in trials.items()]
    repeats = min(map(len, trials.values()))
    report = chidu.evaluate(cases, recorded, metrics=[succeeded], repeats=repeats, judge="rules", db=db)
    outcomes, table = [[row["label"] for row in its] for its in trials.values()], []
    for it in report.metrics["succeeded"].reliability:
        every, some = by_enumeration(outcomes, it.k)
        interval = f"[{it.low:.2f}, {it.high:.2f}]"
        table.append([it.k, f"{it.pass_all:.4f} {interval}", f"{every:.4f}", f"{it.pass_any:.4f}", f"{some:.4f}"])
    print(f"{len(cases)} tasks, {repeats} trials each, by tau-bench's own verdicts")
    print_table(["k", "pass^k", "by enumeration", "pass@k", "by enumeration"], table)


def judge_turns(rows: list[dict], judge: str, db: Path) -> None:
    """One trial of each task. No one has labelled their faithfulness, so this counts alarms, true or false."""
    chosen = list({row["meta"]["task_id"]: row for row in rows}.values())
    report = chidu.evaluate(chosen, metrics=["faithfulness", "answer_relevancy", "answer_rate"], judge=judge, db=db)
    table = []
    for name in report.metrics:
        scores = [it.scores[name] for it in report if it.scores[name].passed is not None]
        turns = [turn for it in scores for turn in it.turns]
        failed = [f"{sum(not it.passed for it in own)} of {len(own)}" for own in (turns, scores)]
        table.append([name, *failed, sum(it.is_unsure for it in scores if not it.passed)])
    print_table([judge, "Turns failed", "Conversations failed", "Unsure, of those"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with agent-en-taubench-airline.jsonl")
    parser.add_argument("--judge", help="also judge every turn with this judge")
    args = parser.parse_args()
    file = args.data / "agent-en-taubench-airline.jsonl"
    rows = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        score_rows(file, rows, Path(folder, "store.db"))
        replay(rows, Path(folder, "store.db"))
        if args.judge:
            judge_turns(rows, args.judge, Path(folder, "store.db"))


if __name__ == "__main__":
    main()
