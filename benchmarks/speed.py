"""Start-up time, the demo, and how a run with id-based metrics grows. Run it on a quiet machine."""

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
    with tempfile.TemporaryDirectory() as scratch:
        for part in (start_up, demo, growth):
            part(scratch)
