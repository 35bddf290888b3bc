"""Start-up time, the demo, the local judge, and how a run with id-based metrics grows. Run it on a quiet machine."""

import argparse
import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import CHIDU, measure, print_table

BOT = """
def answer(question):
    number = int(question.split()[-1])
    chunks = [{"id": f"d{(number * 7 + rank) % 20}", "text": f"Passage {rank} on item {number}."} for rank in range(5)]
    return {"answer": f"Item {number} is in stock.", "contexts": chunks}
"""
ID_METRICS = "hit_rate,mrr,ndcg@5,recall@5,precision@5"


def start_up(folder: str) -> None:
    commands = {"import chidu": [sys.executable, "-c", "import chidu"], "chidu --help": [CHIDU, "--help"]}
    medians = {name: statistics.median(measure(it, folder).seconds for _ in range(9)) for name, it in commands.items()}
    print_table(["Command", "Seconds, median of 9"], [[f"`{name}`", f"{time:.2f}"] for name, time in medians.items()])


def demo(folder: str) -> None:
    measure([CHIDU, "demo", "--db", "warm-up.db"], folder)  # Caches the model.
    costs = {lang: measure([CHIDU, "demo", "--lang", lang, "--db", f"{lang}.db"], folder) for lang in ("en", "zh")}
    rows = [[f"`chidu demo --lang {lang}`", f"{it.seconds:.1f}", f"{it.peak_mb:.0f}"] for lang, it in costs.items()]
    print_table(["Command", "Seconds", "Peak MB"], rows)


def judging(folder: str, count: int = 100) -> None:
    """Recorded support answers, one a scenario so that no pass is shared, on the default metrics."""
    lines = (Path(__file__).parents[1] / "training/data/support-answers.jsonl").read_text("utf-8").splitlines()
    with Path(folder, "support.jsonl").open("w") as file:
        for row in map(json.loads, random.Random(0).sample(lines, count)):
            case = {name: row[name] for name in ("question", "contexts", "reference")}
            print(json.dumps(case | {"response": row["answers"][0]["answer"]}), file=file)
    cost = measure([CHIDU, "run", "support.jsonl", "--db", "support.db"], folder)
    row = [count, f"{cost.seconds:.1f}", f"{count / cost.seconds:.2f}", f"{cost.peak_mb:.0f}"]
    print_table(["Support cases", "Seconds, with start-up", "Cases a second", "Peak MB"], [row])


def growth(folder: str) -> None:
    Path(folder, "bot.py").write_text(BOT)
    draw, costs = random.Random(0), {}
    for size in (10_000, 100_000):
        with Path(folder, "cases.jsonl").open("w") as file:
            for number in range(size):
                relevant = [f"d{chunk}" for chunk in draw.sample(range(20), 2)]
                print(json.dumps({"question": f"Tell me about item {number}", "relevant_ids": relevant}), file=file)
        run = [CHIDU, "run", "cases.jsonl", "--target", "bot.py:answer", "--metrics", ID_METRICS, "--json"]
        costs[size] = measure([*run, "--db", f"{size}.db"], folder)
    rows = [
        [f"{size:,}", f"{it.seconds:.1f}", f"{it.seconds / costs[10_000].seconds:.1f}", f"{it.peak_mb:.0f}"]
        for size, it in costs.items()
    ]
    print_table(["Cases", "Seconds", "Ratio", "Peak MB"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start_up, demo, judging, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().only:
            parts[name](scratch)
