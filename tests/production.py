"""Production traffic, written straight into a store. The questions are model-written."""

import itertools
import time
from pathlib import Path

from chidu.models.case import Context
from chidu.models.score import Score
from chidu.models.trace import Batch, Span, TraceScore
from chidu.store import Store

INVOICES = ["电子发票怎么开", "发票抬头写错了能改吗", "可以开增值税专用发票吗", "发票多久能开好", "补开发票需要什么"]
PASSWORDS = [
    "How do I reset my password?",
    "I forgot my password",
    "The password reset link has expired",
    "Can I change my password in the app?",
]
_numbers = itertools.count(1)


def traffic(values, minutes_ago=0, seconds_apart=0.001, question="Warranty?", chunk="The warranty is 2 years.", **more):
    """A trace for each value of faithfulness, or with no score for None. Returns their ids."""
    values, batch, metric = list(values), Batch(), more.pop("metric", "faithfulness")
    first = time.time() - 60 * minutes_ago - len(values) * seconds_apart
    for at, value in enumerate(values):
        place = {"trace_id": f"{next(_numbers) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"}
        own = {name: it(at) if callable(it) else it for name, it in ({"input": question} | more).items()}
        start, seconds = first + at * seconds_apart, own.pop("seconds", 0)
        batch.spans.append(Span(**place, id="1", output="2 years.", start=start, end=start + seconds, **own))
        batch.spans.append(
            Span(**place, id="2", parent_id="1", kind="retriever", documents=[Context(text=chunk)], end=start)
        )
        if value is not None:
            score = value if isinstance(value, Score) else Score(status="scored", value=value, passed=value == 1)
            batch.scores.append(TraceScore(**place, id=place["trace_id"], name=metric, source="metric", score=score))
    with Store(create=True) as store:
        store.traces.add(batch)
    return [it.trace_id for it in batch.spans[::2]]


def one_bad_in(period, count):
    return [at % period != period // 2 for at in range(count)]


def files_with(text):
    return [it.name for it in Path(".chidu").iterdir() if text.encode() in it.read_bytes()]
