import asyncio
import os
import threading
import time
from pathlib import Path

import psutil
import pytest
from support import (
    LiteralJudge,
    answered_cases,
    chidu_cli,
    chidu_json,
    numbered_cases,
    values_of,
    wait_until,
    write,
    write_rows,
)

import chidu
from chidu.errors import JudgeUnavailableError
from chidu.judges.keyless.judge import LocalJudge

SHOP = """
import os, time
import chidu

@chidu.trace(kind="retriever")
def search(question):
    return ["The shop opens at nine.", f"Item {question.split()[-1].strip('?')} is called thing7."]

async def answer(question, history=()):
    if "item 3?" in question:
        raise ValueError("no such item")
    with open("workers.log", "a") as log:
        print(os.getppid(), os.getpid(), file=log)
    return {"answer": f"It is thing{question.split()[-1].strip('?')}.", "contexts": search(question)}
"""


def outcomes(report):
    return [
        (it.trial.case, it.trial.output, it.trial.error, it.scores, len(chidu.get_trace(it.trial.trace_id).spans))
        for it in report
    ]


def test_a_run_on_two_workers_equals_a_local_one(cluster):
    write("shop_bot.py", SHOP)
    write_rows("cases.jsonl", [*numbered_cases(40), {"question": "退货期限是几天 7?", "reference": "thing7"}])
    run = ["run", "cases.jsonl", "--target", "shop_bot.py:answer", "--judge", "rules", "--fresh"]
    chidu_cli(*run, "--name", "there", "--cluster", cluster.address)
    workers, apps = zip(*(map(int, line.split()) for line in Path("workers.log").read_text().splitlines()), strict=True)
    chidu_cli(*run, "--name", "here")

    there, here = outcomes(chidu.load_report("there")), outcomes(chidu.load_report("here"))
    assert there == here
    assert {score.value for *_, scores, _ in there for score in scores.values()} >= {0, 1}
    assert set(workers) == {worker.pid for worker in cluster.workers}
    assert len(set(apps)) == 2
    wait_until(lambda: not any(map(psutil.pid_exists, apps)))


def test_the_local_judge_and_the_cascade_give_the_same_verdicts_there(cluster, missing, stand_in, monkeypatch):
    try:
        asyncio.run(LocalJudge().open())
    except JudgeUnavailableError as error:
        missing(str(error))
    cases = [
        *answered_cases(4),
        {
            "question": "能退货吗？",
            "reference": "可以退货",
            "response": "商品能寄回来退款。",
            "contexts": ["支持退货。"],
        },
        {"question": "Is it open?", "reference": "It is shut.", "response": "We are closed.", "contexts": ["Shut."]},
    ]
    judges = {"local": "local", "cascade": stand_in.judge(cascade=0.1)}
    here = {name: chidu.evaluate(cases, judge=judge, name=name) for name, judge in judges.items()}
    monkeypatch.setattr(LocalJudge, "network", lambda _: pytest.fail("The client asked for the model."))
    for name, judge in judges.items():
        there = chidu.rescore(name, judge=judge, fresh=True, cluster=cluster.address)
        assert [it.scores for it in there] == [it.scores for it in here[name]]
        assert there.cost.requests == here[name].cost.requests


def test_a_function_from_a_script_is_sent_with_its_mask_and_its_secrets_are_hidden(cluster, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-known-to-the-client-alone")
    chidu.configure_tracing(mask=lambda text: text.replace("item", "[hidden]"))

    def app(question):
        if "1" in question:
            raise PermissionError(f"{key} was refused")
        return f"{os.getpid()} {os.environ.get('SHOP_API_KEY')}"

    first, second = chidu.evaluate(numbered_cases(2), app, judge=LiteralJudge(), cluster=cluster.address)
    assert first.trial.answer.split() not in ([str(os.getpid()), key], [str(os.getpid()), "None"])
    assert first.trial.answer.endswith(" None")
    assert chidu.get_trace(first.trial.trace_id).spans[0].input == "What is [hidden] 0?"
    assert second.trial.error.message == "*** was refused"
    assert key not in second.trial.error.traceback + chidu.get_trace(second.trial.trace_id).spans[0].error


def test_workers_run_the_edited_app_and_not_the_one_they_first_saw(cluster):
    write_rows("cases.jsonl", numbered_cases(6))
    write(
        "chidu.toml",
        f'dataset = "cases.jsonl"\ntarget = "bot.py:answer"\njudge = "rules"\ncluster = "{cluster.address}"',
    )
    write("bot.py", "from prompts import PREFIX\ndef answer(question): return PREFIX + question[-2]")
    for prefix, correctness in (("thing", 1), ("gadget", 0)):
        write("prompts.py", f"PREFIX = {prefix!r}")
        assert chidu_json("run")["metrics"]["correctness"]["mean"] == correctness


def test_the_budget_and_the_rate_limit_are_those_of_the_whole_cluster(cluster, stand_in):
    judge = stand_in.judge(input_price=2, output_price=8, currency="USD", requests_per_minute=600)
    options = {"metrics": "correctness", "name": "a", "cluster": cluster.address, "concurrency": 16, "budget": 0.02}
    with pytest.raises(chidu.ChiduError, match=r"(?s)Stopped at the budget.*--name a"):
        chidu.evaluate(numbered_cases(60), lambda question: f"Probably {question}", judge=judge, **options)
    times = [entry["time"] for entry in stand_in.log]
    assert 0.01 < chidu.load_report("a").cost.money <= 0.02
    assert times[-1] - times[0] >= 0.1 * (len(times) - 1) / 2 > 0.1


def test_no_more_calls_are_in_flight_than_the_concurrency_allows(cluster, caplog):
    def app(question):
        began = time.time()
        time.sleep(0.05)
        return f"{began} {time.time()}"

    report = chidu.evaluate(numbered_cases(12), app, judge=LiteralJudge(), cluster=cluster.address, concurrency=2)
    calls = [tuple(map(float, it.trial.answer.split())) for it in report]
    assert max(sum(start <= moment < end for start, end in calls) for moment, _ in calls) <= 2
    assert "The cluster has 4 threads, and --concurrency 2 leaves some idle." in caplog.text


def test_a_run_that_cannot_use_the_cluster_says_so(cluster, caplog):
    report = chidu.evaluate(answered_cases(3), judge=LiteralJudge(), cluster=cluster.address)
    assert values_of(report) == values_of(chidu.evaluate(answered_cases(3), judge=LiteralJudge(), cluster=""))
    assert caplog.text.count("nothing to do") == 1


def test_a_target_that_cannot_be_sent_is_refused_before_anything_is_stored(cluster):
    lock = threading.Lock()
    with pytest.raises(chidu.ChiduError, match=r"cannot be sent to the workers .*lock.*function in a module"):
        chidu.evaluate(numbered_cases(1), lambda _: str(lock), judge="rules", name="a", cluster=cluster.address)
    with pytest.raises(chidu.ChiduError, match="no experiment named"):
        chidu.load_report("a")
