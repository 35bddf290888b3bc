"""What judging with an LLM costs, against the stand-in server. Run it on a quiet machine.

PEERS is a copy of the peers' harness. Its `common.py` gives the cases. If its `venvs` are installed, Ragas and
DeepEval are run through its `bench.py` on the same cases, with their telemetry off.
"""

import argparse
import contextlib
import itertools
import json
import shlex
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path

from measuring import CHIDU, Cost, measure, print_table

STAND_IN = Path(__file__).parents[1] / "tools/stand_in_judge.py"
METRICS = "correctness,faithfulness,answer_relevancy,context_recall,context_precision"
LATENCY = 0.2
WRITE_CASES = """
import json, sys, common
with open(sys.argv[1], "w") as file:
    file.writelines(json.dumps(case) + "\\n" for case in common.samples(20000))
"""
# As the peers' harness does, this times the evaluation and leaves the imports out.
TIMED_RUN = """
import json, sys, time
import aiohttp, chidu.api.evaluation
cpu, wall = time.process_time(), time.monotonic()
chidu.evaluate("cases.jsonl", judge="m", judge_base_url=sys.argv[1], metrics=sys.argv[2], concurrency=64)
print(json.dumps({"cpu_s": time.process_time() - cpu, "wall_s": time.monotonic() - wall}))
"""


def in_harness(peers: Path, *command: str) -> str:
    script = f". ./env.sh && {shlex.join([sys.executable, *command])}"
    return subprocess.run(["bash", "-c", script], cwd=peers, check=True, capture_output=True, text=True).stdout


def first(count: int, cases: Path) -> Iterator[dict]:
    """From a file, since a child process's peak memory starts at that of its parent."""
    with cases.open() as file:
        yield from map(json.loads, itertools.islice(file, count))


class Bench:
    """A new store, a new stand-in, and a file of cases."""

    def __init__(self, folder: Path, url: str, cases: Iterable[dict]) -> None:
        self.folder, self.url = folder, url
        self.write(cases)

    def write(self, cases: Iterable[dict]) -> None:
        with (self.folder / "cases.jsonl").open("w") as file:
            file.writelines(json.dumps(case) + "\n" for case in cases)

    def command(self, concurrency: int, *more: str) -> list[str]:
        judge = ["--judge", "m", "--judge-base-url", self.url, "--concurrency", str(concurrency)]
        return [CHIDU, "run", "cases.jsonl", "--metrics", METRICS, "--json", *judge, *more]

    def run(self, concurrency: int, *more: str) -> Cost:
        return measure(self.command(concurrency, *more), self.folder, "out.json", statuses=(0, 3))

    def scores(self) -> dict[tuple[str, str], float | None]:
        cases = json.loads((self.folder / "out.json").read_bytes())["cases"]
        return {(case["id"], name): score["value"] for case in cases for name, score in case["scores"].items()}

    def count(self, name: str) -> int:
        with urllib.request.urlopen(self.url.removesuffix("/v1") + "/stats") as reply:
            return json.load(reply).get(name, 0)


@contextlib.contextmanager
def bench(cases: Iterable[dict], *flags: str, latency: float = LATENCY) -> Iterator[Bench]:
    command = [sys.executable, STAND_IN, "--latency", str(latency), *flags]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            yield Bench(Path(folder), server.stdout.readline().strip(), cases)
        finally:
            server.kill()


def side_by_side(peers: Path, cases: Path) -> None:
    def row(name: str, requests: int, characters: int, timing: dict) -> list[object]:
        per_case = [f"{requests / 200:g}", f"{characters / 200:,.0f}", f"{timing['cpu_s'] / 200 * 1000:.1f}"]
        return [name, *per_case, f"{timing['wall_s']:.1f}"]

    with bench(first(200, cases)) as it:
        measure([sys.executable, "-c", TIMED_RUN, it.url, METRICS], it.folder, "timing.json")
        timing = json.loads((it.folder / "timing.json").read_bytes())
        rows = [row("chidu, five metrics", it.count("requests"), it.count("prompt_characters"), timing)]
    for peer, flags in (("ragas", []), ("deepeval", ["-c", "16", "--tuned"])):
        if (peers / "venvs" / peer).exists():
            ran = json.loads(in_harness(peers, "bench.py", peer, peer, "-n", "200", *flags))
            rows.append(row(f"{peer}, four", ran["requests"], ran["prompt_chars"] + ran.get("schema_chars", 0), ran))
    print_table(["200 cases", "Requests a case", "Prompt characters a case", "CPU ms a case", "Seconds"], rows)


def reruns(cases: Path) -> None:
    paid = [0]
    with bench(first(200, cases), latency=0) as it:
        for ending in ("", "", " Indeed."):
            it.write(case | {"answer": case["answer"] + ending} for case in first(200, cases))
            it.run(32)
            paid.append(it.count("requests") - sum(paid))
    print_table(
        ["First run", "Rerun", "New answers"], [[f"{requests / 200:g} requests a case" for requests in paid[1:]]]
    )


def throughput(cases: Path) -> None:
    rows = []
    for count, concurrency in ((2000, 32), (2000, 64), (20_000, 64)):
        with bench(first(count, cases)) as it:
            cost, ideal = it.run(concurrency), it.count("requests") * LATENCY / concurrency
        times = [f"{cost.seconds:.1f}", f"{ideal:.1f}", f"{cost.seconds / ideal:.2f}"]
        rows.append(
            [f"{count:,}", concurrency, *times, f"{cost.cpu_seconds / count * 1000:.1f}", f"{cost.peak_mb:.0f}"]
        )
    print_table(["Cases", "Concurrency", "Seconds", "Ideal", "Ratio", "CPU ms a case", "Peak MB"], rows)


def faults(peers: Path, cases: Path) -> None:
    with bench(first(100, cases)) as it:
        it.run(64)
        clean = it.scores()
    with bench(first(100, cases), "--fault-mix") as it:
        it.run(64)
        faulty = it.scores()
    lost = sum(faulty.get(key) is None and value is not None for key, value in clean.items())
    changed = sum(faulty.get(key) not in (None, value) for key, value in clean.items())
    rows: list[list[object]] = [["chidu", f"{lost} of {len(clean)}", changed]]
    for peer, flags in (("ragas", []), ("deepeval", ["-c", "16", "--tuned", "--ignore-errors"])):
        if (peers / "venvs" / peer).exists():
            scores = json.loads(in_harness(peers, "bench.py", peer, peer, "--faults", "-n", "100", *flags))["scores"]
            scored, wrong = (sum(metric[key] for metric in scores.values()) for key in ("scored", "wrong"))
            rows.append([peer, f"{400 - scored} of 400", wrong])
    print_table(["100 cases under the fault mix", "Scores lost", "Scores changed"], rows)


def kill(cases: Path) -> None:
    with bench(first(400, cases)) as it:
        quiet = {"cwd": it.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(it.command(32, "--name", "killed"), **quiet) as process:
            while it.count("answered") < 600 and process.poll() is None:
                time.sleep(0.05)
            process.kill()
        before = it.count("answered")
        it.run(32, "--name", "killed")
        print_table(["Paid before kill -9", "Most in flight", "Paid twice"], [[before, 32, it.count("answered_twice")]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peers", type=Path, metavar="PEERS")
    harness = parser.parse_args().peers
    with tempfile.TemporaryDirectory() as scratch:
        workload = Path(scratch, "cases.jsonl")
        in_harness(harness, "-B", "-c", WRITE_CASES, str(workload))
        side_by_side(harness, workload)
        reruns(workload)
        faults(harness, workload)
        kill(workload)
        throughput(workload)
