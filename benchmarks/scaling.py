"""One worker against two, each on one core, and what a case costs the parts that do not scale. It needs Linux.

python benchmarks/scaling.py DATA
"""

import argparse
import json
import os
import random
import tempfile
from pathlib import Path

import psutil
from loopback_cluster import LoopbackCluster
from measuring import CHIDU, measure, print_table

import chidu

THREADS_A_WORKER = 4
BOT = """
def answer(question):
    number = int(question.split()[-1].strip("?"))
    chunks = [f"Model {number + rank} has a warranty of {number + rank} months. " * 10 for rank in range(5)]
    return {"answer": f"Model {number} has a warranty of {number} months.", "contexts": chunks}
"""


def write_rows(file: Path, rows: list[dict]) -> None:
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def on(cluster: LoopbackCluster, workers: int) -> list[str]:
    for core in sorted(os.sched_getaffinity(0))[:workers]:
        cluster.add_worker(THREADS_A_WORKER, ["taskset", "--cpu-list", str(core)])
    return ["--cluster", cluster.address, "--concurrency", "16"]


def judging(folder: Path, data: Path, name: str, count: int) -> list[object]:
    """Each setting has new workers, since they remember what the model said. A run of one case loads it."""
    metric = name.partition("-")[0]
    rows = list(map(json.loads, (data / f"{name}.jsonl").read_text("utf-8").splitlines()))
    given = [{key: row[key] for key in ("question", "reference", "contexts") if key in row} for row in rows]
    cases = [
        case | {"response": row["answer"], "id": str(n)} for n, (case, row) in enumerate(zip(given, rows, strict=True))
    ]
    random.Random(0).shuffle(cases)
    write_rows(folder / "first.jsonl", cases[:1]), write_rows(folder / "cases.jsonl", cases := cases[1 : count + 1])

    def timed(file: str, db: str, *options: str) -> float:
        return measure([CHIDU, "run", file, "--metrics", metric, "--name", "it", "--db", db, *options], folder).seconds

    seconds = {0: timed("cases.jsonl", f"{name}-0.db", "--concurrency", "16")}
    for workers in (1, 2):
        with LoopbackCluster.running() as cluster:
            timed("first.jsonl", f"{name}-first-{workers}.db", *(options := on(cluster, workers)))
            seconds[workers] = timed("cases.jsonl", f"{name}-{workers}.db", *options)
    here, *there = ([it.scores for it in chidu.load_report("it", db=folder / f"{name}-{n}.db")] for n in seconds)
    same = "yes" if there == [here, here] else "NO"
    return [name, len(cases), *(f"{it:.1f}" for it in seconds.values()), f"{seconds[1] / seconds[2]:.2f}", same]


def central_costs(folder: Path, sizes: tuple[int, int] = (200, 2200)) -> None:
    """By the difference between two sizes, which leaves out starting up."""
    (folder / "bot.py").write_text(BOT)
    totals = []
    with LoopbackCluster.running() as cluster:
        options, scheduler = on(cluster, 2), psutil.Process(cluster.scheduler.pid)
        for size in sizes:
            cases = [
                {"question": f"How long is the warranty of model {n}?", "reference": f"{n} months"} for n in range(size)
            ]
            write_rows(folder / "cases.jsonl", cases)
            run = [CHIDU, "run", "cases.jsonl", "--target", "bot.py:answer", "--judge", "rules", "--db", f"{size}.db"]
            before = sum(scheduler.cpu_times()[:2])
            client = measure([*run, *options], folder).cpu_seconds
            stored = sum(file.stat().st_size for file in folder.glob(f"{size}.db*"))
            totals.append((client, sum(scheduler.cpu_times()[:2]) - before, stored / 1e6))
    each = [f"{1000 * (large - small) / (sizes[1] - sizes[0]):.1f}" for small, large in zip(*totals, strict=True)]
    print_table(["A case: the client's CPU ms", "The scheduler's", "kB stored"], [each])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with the labelled sets")
    parser.add_argument("--rows", type=int, default=500, help="of each set")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sets = ("faithfulness-en-ragtruth-qa", "correctness-en-nq301")
        header = ["Set", "Cases", "Seconds, no cluster", "One worker", "Two", "Speed-up", "Same scores"]
        print_table(header, [judging(Path(scratch), given.data, name, given.rows) for name in sets])
        central_costs(Path(scratch))


if __name__ == "__main__":
    main()
