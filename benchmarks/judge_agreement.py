"""How often a judge agrees with people's labels.

    python benchmarks/judge_agreement.py FOLDER --judge dashscope/qwen-plus --sample 300

FOLDER holds correctness-*.jsonl and faithfulness-*.jsonl, whose rows have `question`, `answer`, `reference` or
`contexts`, `label` and `group`. An answer counts as faithful when none of its claims lacks support.
"""

import argparse
import asyncio
import contextlib
import json
import random
import time
from pathlib import Path

import numpy as np

from chidu.core.errors import ChiduError, JudgeError
from chidu.core.findings import GradingInquiry, GroundingInquiry, Judge
from chidu.judges.choice import choose_judge

RESAMPLES = 2000


async def verdict(judge: Judge, row: dict) -> bool:
    asked = {"question": row.get("question") or "", "answer": row["answer"]}
    if "reference" in row:
        return bool((await judge.grading(GradingInquiry(**asked, references=row["reference"]))).correct)
    grounding = await judge.grounding(GroundingInquiry(**asked, contexts=row["contexts"]))
    return all(claim.verdict == "supported" for claim in grounding.claims)


def agreement(rows: list[dict], verdicts: list[bool], seed: int) -> tuple[float, float, float]:
    """Balanced accuracy and its 95% interval, resampling whole groups because their rows are correlated."""
    groups = {name: index for index, name in enumerate(dict.fromkeys(row["group"] for row in rows))}
    counts = np.zeros((len(groups), 2, 2))  # group, label, verdict
    for row, found in zip(rows, verdicts, strict=True):
        counts[groups[row["group"]], int(row["label"]), int(found)] += 1

    def balanced(table: np.ndarray) -> float:
        totals = table.sum(axis=1)
        return float((table.diagonal() / totals).mean()) if totals.all() else float("nan")

    draws = np.random.default_rng(seed).integers(len(groups), size=(RESAMPLES, len(groups)))
    low, high = np.nanpercentile([balanced(counts[draw].sum(axis=0)) for draw in draws], [2.5, 97.5])
    return balanced(counts.sum(axis=0)), low, high


async def measure(judge: Judge, files: list[Path], sample: int | None, seed: int, concurrency: int) -> None:
    slots = asyncio.Semaphore(concurrency)

    async def judged(row: dict) -> tuple[dict, bool] | None:
        async with slots:
            with contextlib.suppress(JudgeError):
                return row, await verdict(judge, row)

    await judge.open()
    print(f"{'set':32}{'rows':>6}{'failed':>8}  {'balanced accuracy (95%)':26}{'verdicts/s':>10}")
    for path in files:
        with path.open(encoding="utf-8") as file:
            rows = [json.loads(line) for line in file]
        if sample and sample < len(rows):
            rows = random.Random(seed).sample(rows, sample)
        started = time.perf_counter()
        pairs = list(filter(None, await asyncio.gather(*map(judged, rows))))
        rate = len(rows) / (time.perf_counter() - started)
        figure = "{:.1%} ({:.1%} to {:.1%})".format(*agreement(*zip(*pairs, strict=True), seed)) if pairs else "-"
        print(f"{path.stem:32}{len(rows):6}{len(rows) - len(pairs):8}  {figure:26}{rate:10.1f}", flush=True)
    await judge.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--judge", default="local", help="as for chidu run")
    parser.add_argument("--judge-base-url")
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--sample", type=int, help="rows a set (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    files = [path for kind in ("correctness", "faithfulness") for path in sorted(args.folder.glob(f"{kind}-*.jsonl"))]
    if not files:
        parser.error(f"{args.folder} has no correctness-*.jsonl or faithfulness-*.jsonl")
    try:
        judge = choose_judge(args.judge, args.judge_base_url)
        asyncio.run(measure(judge, files, args.sample, args.seed, args.concurrency))
    except ChiduError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
