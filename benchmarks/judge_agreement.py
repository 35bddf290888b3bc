"""How often a judge agrees with people's labels.

    python benchmarks/judge_agreement.py FOLDER --judge dashscope/qwen-plus --sample 300

FOLDER holds correctness-*.jsonl and faithfulness-*.jsonl, whose rows have `question`, `answer`, `reference` or
`contexts`, `label` and `group`. An answer counts as faithful when none of its claims lacks support.
"""

import argparse
import asyncio
import contextlib
import random
import resource
import time
from pathlib import Path

from labelled_sets import TASKS, Verdict, agreement, inquiry_of, print_cascade, print_confidence, read_sets
from measuring import print_table
from minimal_pairs import pairs

from chidu.core.errors import ChiduError, JudgeError
from chidu.core.findings import Judge
from chidu.judges.choice import choose_judge


async def verdict_on(judge: Judge, row: dict) -> Verdict:
    inquiry = inquiry_of(row)
    found = await getattr(judge, inquiry.kind)(inquiry)
    passed = found.correct if inquiry.kind == "grading" else all(it.verdict == "supported" for it in found.claims)
    return Verdict(row, bool(passed), found.confidence)


async def measure(judge: Judge, sets: dict[str, list[dict]], concurrency: int) -> None:
    slots, table, lines = asyncio.Semaphore(concurrency), {}, []

    async def judged(row: dict) -> Verdict | None:
        async with slots:
            with contextlib.suppress(JudgeError):
                return await verdict_on(judge, row)

    await judge.open()
    for name, rows in sets.items():
        started = time.perf_counter()
        table[name] = verdicts = list(filter(None, await asyncio.gather(*map(judged, rows))))
        rate = len(rows) / (time.perf_counter() - started)
        lines.append(
            [name, len(rows), len(rows) - len(verdicts), agreement(verdicts) if verdicts else "", f"{rate:.1f}"]
        )
    await judge.close()
    print_table([judge.name, "Rows", "Failed", "Balanced accuracy", "Verdicts a second"], lines)
    print_confidence(table)
    print_cascade(table)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--judge", default="local", help="as for chidu run")
    parser.add_argument("--judge-base-url")
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--sample", type=int, help="rows a set (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not (sets := {name: rows for task in TASKS for name, rows in read_sets(args.folder, task).items()}):
        parser.error(f"{args.folder} has no correctness-*.jsonl or faithfulness-*.jsonl")
    if args.sample:
        sets = {name: random.Random(args.seed).sample(its, min(args.sample, len(its))) for name, its in sets.items()}
    sets |= {f"{task}, unseen minimal pairs": pairs(f"{task}-unseen") for task in TASKS}
    try:
        asyncio.run(measure(choose_judge(args.judge, args.judge_base_url), sets, args.concurrency))
    except ChiduError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
