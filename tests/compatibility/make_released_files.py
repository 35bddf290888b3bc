"""Writes a release's store and baseline, for later ones to open. The cases and labels are model-written.

PYTHONPATH=tests .venv/bin/python -m compatibility.make_released_files tests/compatibility/released/NAME
"""

import contextlib
import csv
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from datetime import UTC
from pathlib import Path
from unittest import mock

import langsmith
from compatibility.store_contents import PASSWORD, TOKEN, contents_of
from refund_agent import agent
from server_client import Server, answered, span
from stand_in_client import StandIn
from support import chidu_cli, wait_until, write, write_rows

import chidu
from chidu.analysis.labels import new_label
from chidu.analysis.run import StoredRun
from chidu.models.rule import Alert, Change
from chidu.server import passwords
from chidu.store import Store
from chidu.store.rules import today

CASES = [
    {"id": "warranty", "question": "保修多久？", "reference": ["12 个月", "一年"], "relevant_ids": ["保修"]}
    | {"tags": ["售后"], "group": "policies", "channel": "微信", "reference_contexts": ["保修 12 个月。"]},
    {"id": "returns", "question": "And returns?", "reference": "30 days", "relevant_ids": ["returns"]}
    | {"history": [{"role": "user", "content": "How long is the warranty?"}], "group": "policies"},
    {"id": "boss", "question": "Who owns the shop?", "answerable": False},
    {"id": "order", "turns": ["Hello.", "Track order 1001."], "reference": "It has shipped."}
    | {"expected_tools": "track(order=1001)", "forbidden_tools": "cancel", "goal": "The order is tracked."},
    {"id": "crash", "question": "Is there a gift wrap? 🎁", "reference": "yes"},
]
RECORDED = [
    {"question": "退货期限是几天？", "reference": "15 天", "response": "退货期限是 15 天。"}
    | {"contexts": ["退货期限是 15 天。"], "tool_calls": "search(text=退货)"},
    {"messages": [{"role": "user", "content": "When do you open?"}, {"role": "assistant", "content": "At 10 am."}]}
    | {"reference": "9 am", "contexts": []},
]
BOT = """import chidu

CHUNKS = {"保修多久？": ("保修", "保修 12 个月。"), "And returns?": ("returns", "Returns are taken for 15 days.")}

@chidu.trace(kind="retriever")
def search(question):
    key, text = CHUNKS.get(question, ("hours", "We open at 9."))
    return [{"id": key, "text": text, "score": 0.75}]

def answer(question, history=()):
    chunks = search(question)
    if "gift" in question:
        raise TimeoutError("the model is away")
    if "order" in question:
        return {"answer": "It has shipped.", "tool_calls": [{"name": "track", "arguments": {"order": 1001}}]}
    with chidu.span("model", "llm", input=question, metadata={"temperature": 0.5}) as call:
        text = chunks[0]["text"] if question in CHUNKS else "I don't know."
        call.set(output=text, input_tokens=120, output_tokens=4, model="small", tags=["v1"], session="visit-1")
    return {"answer": text, "contexts": chunks}
"""
CONVERSATIONS = [
    {"id": "script", "turns": [{"user": "Hello.", "reference": "Which order?", "forbidden_tools": "refund"}, "A7"]},
    {"id": "goal", "goal": "Get a refund.", "persona": "Curt.", "facts": ["The order is A7."], "max_turns": 5},
]
PRICES = {"input_price": 0.8, "output_price": 2, "currency": "CNY"}


def bot():
    """Compiled under a bare name, so that its tracebacks hold no path."""
    exec(compile(BOT, "<bot>", "exec"), module := {"__name__": "bot"})
    return module["answer"]


def make_runs(llm: StandIn) -> None:
    judge = llm.judge(**PRICES)
    chidu_cli("dataset", "import", write_rows("faq.jsonl", CASES), "--name", "faq")
    chidu.evaluate("faq", bot(), name="by rules", judge="rules", repeats=2, tags=["nightly"], app_prices=(1, 2))
    metrics = ["correctness", "faithfulness", "context_recall", "mrr", "tool_recall", "goal_reached"]
    metrics.append(chidu.rubric("polite", "Is it polite?"))
    report = chidu.evaluate("faq", bot(), name="提示词-v1", judge=judge, metrics=metrics, pass_marks={"mrr": 0.5})
    report.save("baseline.json")
    chidu.rescore("by rules", name="rescored", judge="rules", metrics=["correctness", "token_f1"])
    llm.set(faults={"broken": 1}, only="退货")
    chidu.evaluate(write_rows("log.jsonl", RECORDED), name="unfinished", judge=llm.judge(attempts=1))
    llm.set()


def make_conversations(llm: StandIn) -> None:
    def app(question, history, flaw):
        return agent(question, history, flaw) | {"contexts": ["Refunds take 3 days."]}

    options = {"judge": llm.judge(**PRICES), "metrics": "default,no_personal_data,no_prompt_leak"}
    grid = {"flaw": ["leaks", "lies"]}
    chidu.sweep(CONVERSATIONS, app, grid=grid, name="refunds", primary="faithfulness", **options)
    chidu_cli("annotate", "refunds", "Both have a flaw.")


def make_labels() -> None:
    chidu_cli("judge", "calibrate", "提示词-v1", "--to", "labels.csv", "--sample", 3)
    header, *rows = csv.reader(Path("labels.csv").read_text(encoding="utf-8-sig").splitlines(keepends=True))
    column = next(index for index, name in enumerate(header) if name.startswith("label"))
    rows[0][column], rows[1][column] = "yes", "no"
    with Path("labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    chidu_cli("judge", "calibrate", "提示词-v1", "--labels", "labels.csv")
    chidu.evaluate("faq", lambda question, history: "30 days", name="terse", judge="rules", metrics=["correctness"])
    chidu.rescore("提示词-v1", name="wordy", judge="rules", metrics=["correctness"])
    chidu_cli("judge", "calibrate", "terse", "--against", "wordy", "--to", "pairs.csv", "--sample", 4)
    glossary = write("glossary.txt", "保修 = warranty\n")
    chidu_cli("judge", "align", "--glossary", glossary, "--name", "shop", "--judge", "rules")
    with Store() as store:
        run = StoredRun.named(store, "by rules")
        (result,) = run.results_at([(1, 1)])
        store.labels.save(
            [new_label(run.info, result, "correctness", False, "The policy has changed.", "admin", "chosen")]
        )


def make_traces(llm: StandIn) -> None:
    rule = [
        "--project",
        "shop",
        "--tag",
        "live",
        "--metrics",
        "faithfulness",
        "--daily-traces",
        1,
        "--daily-budget",
        20,
    ]
    chidu_cli("rule", "add", "shop", *rule)
    prices = [part for name, value in PRICES.items() for part in (f"--{name.replace('_', '-')}", value)]
    with Server.running(*llm.flags, *prices, "--timezone", "UTC") as server:
        server.export(*answered(1, tags=["live"]), project="shop")
        chidu.configure_tracing(project="shop", tags=["live"], server=server.url)
        with chidu.span("request", input="保修多久？") as request:
            request.set(output=bot()("保修多久？"), user="u1", cost=0.002)
            trace_id = chidu.current_trace_id()
        chidu.feedback(trace_id, False, comment="太简短了")
        assert chidu.flush()
        wait_until(lambda: server.get("/api/v1/rules").json()["items"][0]["over_budget"])

        def exact(outputs, reference_outputs):
            return outputs == reference_outputs

        chidu_cli(
            "dataset", "import", write("hours.csv", "question,answer\nWhen do you open?,9 am\n"), "--name", "hours"
        )
        client = langsmith.Client(f"{server.url}/langsmith", api_key=TOKEN, omit_traced_runtime_info=True)
        langsmith.evaluate(lambda _: {"answer": "9 am"}, "hours", [exact], experiment_prefix="sdk", client=client)
        client.flush()
        client.create_dataset("made by the SDK", description="Opening hours.")
        server.export(
            span(7, name="by otel", attributes={"langsmith.span.kind": "chain", "langsmith.trace.name": "by otel"}),
            project="shop",
        )
        server.export(*answered(8), project="shop")
        chidu.delete_traces(trace_id=f"{8:032x}", confirm=True)
        with Store() as store:
            change = Change(before=0.1, after=0.5, conversations=9, bound=1)
            its = {"rule": "shop", "project": "shop", "figure": "faithfulness"}
            store.alerts.add(Alert(id="1", trouble="change", change=change, since=0, **its), ["ops"])
        with mock.patch("secrets.token_urlsafe", return_value=TOKEN), Store() as store:
            store.accounts.add_user("admin", "admin", passwords.hashed(PASSWORD))
            store.accounts.start_login("admin")
            key = store.accounts.add_key("ci", "editor")
        case = {"dataset": "faq", "reference": "12 个月"}
        server.post(f"/api/v1/traces/{trace_id}/case", json=case, headers={"X-API-Key": key}).raise_for_status()
        assert server.post("/login", json={"name": "admin", "password": "mistyped"}).is_client_error


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary), StandIn.running() as llm:
        os.environ.update(CHIDU_DB="chidu.db", CHIDU_LANG="en")
        make_runs(llm), make_conversations(llm), make_labels(), make_traces(llm)
        day = today(UTC)
        contents = {"made at": time.time(), "day": day, "store": contents_of("chidu.db", day)}
        with contextlib.closing(sqlite3.connect("chidu.db")) as database:
            database.execute("VACUUM INTO ?", [str(folder / "chidu.db")])
        shutil.copy("baseline.json", folder)
    write(folder / "contents.json", json.dumps(contents, ensure_ascii=False, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
