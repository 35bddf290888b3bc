"""Time the lists, topics, alerts and erasure on a million spans. The store is built once, and kept in the folder."""

import argparse
import contextlib
import functools
import http.client
import json
import random
import statistics
import threading
import time
from pathlib import Path

from measuring import CHIDU, measure, print_table, server

from chidu.analysis.watching import look_at
from chidu.models.case import Context
from chidu.models.rule import FIGURES, Rule
from chidu.models.score import Score
from chidu.models.trace import Batch, Span, TraceScore
from chidu.models.trial import Usage
from chidu.store import Store

TRACES, DAYS, USERS = 200_000, 28, 20_000
MODELS = ("gpt-4o-mini", "gpt-4o", "claude-sonnet-4-5")


def add_trace(batch: Batch, draw: random.Random, number: int, start: float, row: dict, chunk: str) -> None:
    """Five spans and three scores. A conversation has four turns, and one trace in twenty has a thumb."""
    trace_id, question, answer = (
        f"{draw.getrandbits(128):032x}",
        f"{row['question']} #{number % 97}",
        row["reference"][0],
    )
    user, usage = f"user{number // 4 % USERS}", Usage(input_tokens=draw.randint(300, 3000), output_tokens=60)
    who = {"metadata": {"user.id": user}, "session": f"chat{number // 4}"}
    steps = [
        {
            "input": question,
            "output": f"{answer} (note{user}x)",
            "error": "Timeout" if draw.random() < 0.01 else None,
            **who,
        },
        {"input": question, "output": question},
        {"kind": "retriever", "input": question, "documents": (Context(text=chunk),)},
        {"kind": "tool", "input": {"order": number}, "output": "shipped"},
        {"kind": "llm", "input": question, "output": answer, "usage": usage, "model": draw.choice(MODELS)},
    ]
    for at, step in enumerate(steps):
        place = {"trace_id": trace_id, "id": f"{at:016x}", "parent_id": "0" * 16 if at else None, "project": "shop"}
        batch.spans.append(
            Span(**place, name=f"step {at}", start=start, end=start + draw.lognormvariate(0, 0.5), **step)
        )
    given = [(it, "metric", draw.random() > 0.04) for it in ("faithfulness", "answer_relevancy", "answer_rate")]
    for name, source, passed in given + [("feedback", "feedback", draw.random() > 0.3)] * (draw.random() < 0.05):
        score = Score(status="scored", value=passed, passed=passed)
        batch.scores.append(
            TraceScore(id=f"{trace_id}:{name}", trace_id=trace_id, name=name, source=source, score=score)
        )


def build(db: str, data: Path) -> None:
    def read(kind: str, language: str) -> list[dict]:
        return list(map(json.loads, (data / f"{kind}-{language}-xquad.jsonl").read_text(encoding="utf-8").splitlines()))

    chunks = {(language, it["id"]): it["text"][:600] for language in ("en", "zh") for it in read("corpus", language)}
    rows, draw, now = read("questions", "en") + read("questions", "zh"), random.Random(0), time.time()
    with Store(db, create=True) as store:
        for first in range(0, TRACES, 500):
            batch = Batch()
            for number in range(first, first + 500):
                row, start = draw.choice(rows), now - DAYS * 86_400 * (1 - number / TRACES)
                add_trace(batch, draw, number, start, row, chunks[row["lang"], row["relevant_ids"][0]])
            store.traces.add(batch)
        store.rules.put(Rule(name="shop", project="shop", metrics=(), watch=("faithfulness", *FIGURES)))


def request(port: int, method: str, path: str, body: bytes | None = None) -> float:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        connection.request(method, path, body, {"Content-Type": "application/json"})
        (reply := connection.getresponse()).read()
        assert reply.status < 300, (path, reply.status)
        return time.perf_counter() - start


def pages(port: int) -> None:
    paths = {
        "a user's traces": "/traces?user=user7",
        "disliked traces": "/traces?disliked=true",
        "conversations": "/conversations",
        "disliked conversations": "/conversations?disliked=true",
        "a conversation": "/conversation?session=chat77",
        "topics of a day": "/topics?since=24h",
        "topics of 7 days": "/topics",
        "topics of 30 days": "/topics?since=30d",
        "30 days, with cost by model": "/monitor?range=30d",
        "alerts, five figures": "/alerts",
        "/metrics": "/metrics",
    }
    times = {name: [1000 * request(port, "GET", path) for _ in range(4)] for name, path in paths.items()}
    rows = [[name, f"{first:,.0f}", f"{statistics.median(rest):,.0f}"] for name, (first, *rest) in times.items()]
    print_table(["Page", "First, ms", "Then, median"], rows)


def erasure(port: int, db: str) -> None:
    """While a sender posts ten times a second, and a reader asks for the list."""
    user, done, waits = f"user{random.randrange(USERS)}", threading.Event(), {"POST": [], "GET": []}

    def keep_asking(method: str, path: str, body: bytes | None) -> None:
        while not done.wait(0.1):
            waits[method].append(request(port, method, path, body))

    def files_with_the_text() -> int | str:
        files = [] if "://" in db else Path().glob(f"{db}*")
        return sum(f"note{user}x".encode() in it.read_bytes() for it in files) if files else "-"

    span = json.dumps({"spans": [{"trace_id": "f" * 32, "id": "1", "project": "writer"}]}).encode()
    clients = [
        threading.Thread(target=keep_asking, args=it)
        for it in (("POST", "/api/v1/ingest", span), ("GET", "/traces", None))
    ]
    delete = functools.partial(measure, folder=".", output="erased.json")
    before, command = files_with_the_text(), [CHIDU, "trace", "delete", "--user", user, "--db", db, "--json"]
    preview = delete(command).seconds
    for it in clients:
        it.start()
    seconds = delete([*command, "--yes"]).seconds
    done.set()
    for it in clients:
        it.join()
    header = [
        "Traces",
        "Preview, s",
        "Erasure, s",
        "Longest wait to write, s",
        "To read, s",
        "Files with the text, before",
        "After",
    ]
    figures = (f"{it:.1f}" for it in (preview, seconds, max(waits["POST"]), max(waits["GET"])))
    print_table(
        header, [[json.loads(Path("erased.json").read_text())["traces"], *figures, before, files_with_the_text()]]
    )


def main(data: Path, folder: Path, db: str) -> None:
    data = data.resolve()
    folder.mkdir(exist_ok=True)
    with contextlib.chdir(folder):
        if not Store.exists(db):
            build(db, data)
        with Store(db) as store:
            start = time.perf_counter()
            look_at(store, store.rules.get("shop"))
            print(f"One look at five figures takes {time.perf_counter() - start:.2f} s.\n")
        with server(db) as (_, port, _):
            time.sleep(3)
            pages(port), erasure(port, db)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the XQuAD files")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--db", default="production.db", help="or the URL of a PostgreSQL database")
    main(**vars(parser.parse_args()))
