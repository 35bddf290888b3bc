"""The main job on real input: the demo's BM25 bot over XQuAD, then with k cut to 1, then with a worse reader."""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import ir_measures
from measuring import print_table

import chidu
from chidu.demo.bot import Bot, split_sentences

SHOWN = ["ok", "retrieval_miss", "poor_ranking", "generation_error", "off_topic", "lucky_guess"]


class FirstSentenceBot(Bot):
    """A worse reader: it answers with the opening of the best chunk."""

    def read(self, question: str, contexts: list[chidu.Context]) -> str:
        return split_sentences(contexts[0].text)[0] if contexts else super().read(question, contexts)


def rows_of(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def independent_hit_rate(bot: Bot, questions: list[dict]) -> float:
    """From the retriever and the file alone, through trec_eval."""
    qrels = {row["id"]: dict.fromkeys(row["relevant_ids"], 1) for row in questions}
    ranked = {row["id"]: {chunk.id: chunk.score for chunk in bot.retrieve(row["question"])} for row in questions}
    return ir_measures.calc_aggregate([ir_measures.Success @ 1000], qrels, ranked)[ir_measures.Success @ 1000]


def measure_language(data: Path, language: str, judge: str, sample: int, db: Path) -> list[list[object]]:
    corpus = {row["id"]: row["text"] for row in rows_of(data / f"corpus-{language}-xquad.jsonl")}
    rows, questions = rows_of(data / f"questions-{language}-xquad.jsonl"), db / f"{language}.jsonl"
    rows = random.Random(0).sample(rows, min(sample, len(rows)))
    questions.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    bots = {
        "k = 5": Bot(corpus, k=5, confidence=0),
        "k = 1": Bot(corpus, k=1, confidence=0),
        "worse reader": FirstSentenceBot(corpus, k=5, confidence=0),
    }
    table = []
    for label, bot in bots.items():
        start = time.perf_counter()
        # A store each, so that no run's time benefits from another's verdicts.
        report = chidu.evaluate(questions, bot, judge=judge, db=db / f"{language} {label}.db")
        seconds = time.perf_counter() - start
        hit_rate, expected = report.metrics["hit_rate"].mean, independent_hit_rate(bot, rows)
        if not report.finished or abs(hit_rate - expected) > 1e-12:
            raise SystemExit(f"{language}, {label}: hit rate {hit_rate} against {expected}; {report.notes}")
        correctness, diagnoses = report.metrics["correctness"], Counter(report.diagnoses)
        table.append(
            [
                f"{language}, {label}",
                f"{correctness.mean:.3f} [{correctness.low:.3f}, {correctness.high:.3f}]",
                f"{hit_rate:.4f}",
                f"{report.metrics['context_recall'].mean:.3f}",
                *(diagnoses[name] for name in SHOWN),
                sum(count for name, count in diagnoses.items() if name not in SHOWN),
                f"{seconds:.0f}",
            ]
        )
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with corpus-*-xquad.jsonl and questions-*-xquad.jsonl")
    parser.add_argument("--judge", default="local")
    parser.add_argument("--sample", type=int, default=735, help="questions a language")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            row
            for it in ("zh", "en")
            for row in measure_language(arguments.data, it, arguments.judge, arguments.sample, Path(scratch))
        ]
    print_table(["Bot", "Correctness", "Hit rate", "Context recall", *SHOWN, "other", "Seconds"], rows)
    print("Every hit rate equals the one from ir_measures.")
