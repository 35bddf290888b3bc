"""Reading an experiment's rows back as slots."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from chidu.core.errors import ChiduError
from chidu.core.experiment import Experiment, Failure, Findings, Slot
from chidu.core.findings import FINDINGS
from chidu.core.score import Score
from chidu.core.trial import AppError, Output, Trial
from chidu.store.datasets import cases_at
from chidu.store.tables import experiments, findings, scores, trials


def slots_at(connection: sa.Connection, experiment: Experiment, positions: Sequence[int]) -> list[Slot]:
    if not connection.scalar(sa.select(experiments.c.id).where(experiments.c.id == experiment.id)):
        raise ChiduError(f"The experiment {experiment.name!r} has been replaced since it was opened.")

    def rows(table: sa.Table, *columns: str) -> Iterable[Sequence[Any]]:
        query = sa.select(*(table.c[name] for name in ("position", "repeat", *columns)))
        return connection.execute(query.where(table.c.experiment_id == experiment.id, table.c.position.in_(positions)))

    made = {
        (position, repeat): rest for position, repeat, *rest in rows(trials, "output", "error", "latency", "trace_id")
    }
    found: defaultdict[tuple[int, int], dict[str, Any]] = defaultdict(dict)
    keys: defaultdict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    for position, repeat, inquiry, digest, failed, body in rows(findings, "inquiry", "key", "failed", "body"):
        if digest:
            keys[position, repeat][inquiry] = digest
        kind = Failure if failed else FINDINGS[inquiry.partition(":")[0]]
        found[position, repeat][inquiry] = kind.model_validate_json(body)
    scored: defaultdict[tuple[int, int], dict[str, Score]] = defaultdict(dict)
    for position, repeat, metric, body in rows(scores, "metric", "body"):
        scored[position, repeat][metric] = Score.model_validate_json(body)

    page = []
    for position, stored_case in cases_at(connection, experiment.dataset, positions).items():
        case = experiment.as_scored(stored_case)
        for repeat in range(experiment.repeats):
            key = position, repeat
            if key not in made:
                page.append(Slot(position, repeat, case))
                continue
            output, error, latency, trace_id = made[key]
            output, error = output and Output.model_validate_json(output), error and AppError.model_validate_json(error)
            in_order = {
                metric.name: scored[key][metric.name] for metric in experiment.metrics if metric.name in scored[key]
            }
            page.append(
                Slot(
                    position,
                    repeat,
                    case,
                    Trial(case, repeat, output, error, latency, trace_id),
                    Findings.named(found[key]),
                    in_order,
                    keys[key],
                )
            )
    return page
