"""How quickly each page answers on a large SQLite store. Run it on a quiet machine.

The store is made in FOLDER, which takes some minutes, unless it is there from an earlier run.
"""

import argparse
import itertools
import os
import random
import statistics
import time
from pathlib import Path

import httpx
from measuring import print_table, server

import chidu
from chidu.models.trace import Batch, Span, TraceScore
from chidu.store import Store

CASES, TRACES, DAYS, REPEATS = 10_000, 200_000, 30, 5
OPENING_SECONDS = 3
"""What a person takes to open the browser. The server warms up meanwhile."""
COMMON, ONE_IN_A_HUNDRED = "保修", "内部"
LANGUAGES = [
    ("", [chr(0x4E00 + n * 7) + chr(0x4E03 + n * 5 % 3000) for n in range(2500)]),
    (" ", ["".join(letters) for letters in itertools.product("bdgklmprst", "aeiou", "lnrst", "aeiou", "nt")]),
]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, 2501)))


def prose(draw: random.Random, language: int, words: int) -> str:
    space, vocabulary = LANGUAGES[language]
    return space.join(draw.choices(vocabulary, cum_weights=ZIPF, k=words))


def add_traces(store: Store) -> None:
    """Five spans and a score each, half in Chinese. Every one holds the common word."""
    draw, now = random.Random(0), time.time()
    for first in range(0, TRACES, 1000):
        batch = Batch()
        for n in range(first, first + 1000):
            trace, start = f"{draw.getrandbits(128):032x}", now - DAYS * 86_400 * (1 - n / TRACES)
            question = f"{COMMON} {prose(draw, n % 2, 8)} {ONE_IN_A_HUNDRED * (n % 100 == 0)} order{n}"
            answer, chunks = prose(draw, n % 2, 25), [prose(draw, n % 2, 40) for _ in range(3)]
            steps = [
                {"name": "answer", "input": question, "output": answer, "tags": ["vip"] * (n % 10 == 0)},
                {"name": "search", "kind": "retriever", "input": question, "documents": chunks},
                {"name": "lookup", "kind": "tool", "input": {"order": n}, "error": "Timeout" if n % 50 == 0 else None},
                {"name": "prompt", "input": question},
                {"name": "chat", "kind": "llm", "output": answer, "usage": {"input_tokens": 400, "output_tokens": 30}},
            ]
            times = {"start": start, "end": start + draw.lognormvariate(0, 0.4), "project": "shop"}
            batch.spans += [
                Span(trace_id=trace, id=f"{at:016x}", parent_id="0" * 16 if at else None, **times, **step)
                for at, step in enumerate(steps)
            ]
            score = chidu.Score.scored(float(draw.random() < 0.85))
            batch.scores.append(TraceScore(id=trace, trace_id=trace, name="faithfulness", source="metric", score=score))
        store.traces.add(batch)


def add_runs() -> None:
    """Two runs with all eight default metrics, which differ on about a third of the cases."""
    cases = [
        {"id": n, "question": f"How long is the warranty of model {n}?", "reference": f"{n % 90 + 10} months"}
        | {"relevant_ids": [f"m{n}"], "tags": [f"line {n % 10}"]}
        for n in range(CASES)
    ]
    for seed, name in enumerate(("before", "after")):

        def bot(question: str, case: chidu.Case, seed: int = seed) -> dict[str, object]:
            draw = random.Random(f"{seed} {case.id}")
            models = [int(case.id) + (draw.random() < 0.1), *draw.sample(range(CASES), 4)]
            texts = [f"The warranty of model {n} is {n % 90 + 10} months." for n in models]
            chunks = [
                {"id": f"m{n}", "text": f"{it} {prose(draw, 1, 40)}"} for n, it in zip(models, texts, strict=True)
            ]
            return {"answer": texts[draw.random() < 0.1], "contexts": chunks}

        chidu.evaluate(cases, bot, name=name, judge="rules", progress=False)


def add_sweep(dataset: str) -> None:
    """Twelve settings from 0.5 to 0.85, raced on the same cases."""

    def bot(question: str, case: chidu.Case, k: int, size: int) -> str:
        ease = random.Random(case.id).random() + random.Random(f"{case.id} {k} {size}").gauss(0, 0.2)
        return case.references[0] if ease < 0.5 + 0.35 * (4 * size + k) / 11 else "I do not know."

    grid = {"size": range(3), "k": range(4)}
    chidu.sweep(f"{dataset}@1", bot, grid=grid, name="tuning", metrics=["contains", "token_f1"], progress=False)


def pages(store: Store) -> dict[str, str]:
    dataset = store.runs.get("after").dataset.name
    return {
        "home": "/",
        "experiment": "/run?name=after",
        "experiment, searched": "/run?name=after&q=model+77&diagnosis=failures",
        "comparison": "/compare?baseline=before&candidate=after",
        "comparison, not prepared": "/compare?baseline=after&candidate=before",
        "sweep": "/leaderboard?sweep=tuning",
        "case": "/case?run=after&id=9000&back=/run%3Fname%3Dafter",
        "review": "/review?run=after&after=48",
        "dataset": f"/dataset?name={dataset}&page=150",
        "dataset, searched": f"/dataset?name={dataset}&q=model+77",
        "dataset history": f"/dataset/history?name={dataset}",
        "traces": "/traces",
        "search, one match": "/traces?q=order123456",
        "search, 1% match": f"/traces?q={ONE_IN_A_HUNDRED}",
        "search, all match": f"/traces?q={COMMON}",
        "traces with a low score": "/traces?score=faithfulness<1",
        "traces with a high score": "/traces?score=faithfulness>=1",
        "traces with an error and a tag": "/traces?error=true&tag=vip",
        "trace": f"/traces/{chidu.search_traces('order123456').items[0].id}",
        "over 30 days": "/monitor?range=30d",
        "rules": "/rules",
    }


def label_and_edit(url: str, store: Store) -> None:
    run = store.runs.get("after")
    ours = {"run": run.name, "run_id": run.id, "metric": "correctness"}
    httpx.post(f"{url}/review/draw", json=ours, timeout=60).raise_for_status()
    for it in store.labels.sample(run)[:-1]:
        place = {"queue": "sample", "item": it.draw, "position": it.position, "repeat": 0}
        httpx.post(f"{url}/review/label", json=ours | place | {"passed": it.draw % 5 > 0}).raise_for_status()
    edit = {"dataset": run.dataset.name, "version": 1, "question": "A new question?"}
    httpx.post(f"{url}/dataset/case", json=edit, timeout=60).raise_for_status()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    os.environ["CHIDU_DB"] = str(file := parser.parse_args().folder.resolve() / "workbench.db")
    is_new = not file.exists()
    with Store(create=True) as store:
        if is_new:
            add_traces(store)
            add_runs()
            with server(str(file)) as (_, port, _):
                label_and_edit(f"http://127.0.0.1:{port}", store)
        if not store.sweeps.runs_of("tuning"):
            add_sweep(store.runs.get("after").dataset.name)
        for it in store.runs.all():
            chidu.load_report(it.name)  # After a change of code, this works out their figures again.
        addresses = pages(store)
    rows = []
    with server(str(file)) as (_, port, _), httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
        time.sleep(OPENING_SECONDS)
        for name, address in addresses.items():
            times = [client.get(address).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(1 + REPEATS)]
            rows.append([name, f"{times[0]:.0f}", f"{statistics.median(times[1:]):.0f}"])
    print_table(["Page", "First, ms", "Then, median"], rows)
    print(f"The store takes {file.stat().st_size / 1e9:.1f} GB.")


if __name__ == "__main__":
    main()
