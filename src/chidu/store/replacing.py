"""One run takes another's name. People's labels outlive the swap."""

import sqlalchemy as sa

from chidu.core.experiment import Experiment
from chidu.core.language import Phrase
from chidu.store.datasets import all_cases
from chidu.store.tables import experiments, labels, trials

_KEPT = Phrase(
    "The run that this one replaced has labels on other answers, so it is kept as {name!r}.",
    "被替换的运行带有针对其他回答的人工标注，因此保留为 {name!r}。",
)
_KEPT_WHOLE = Phrase(
    "The run that this one replaced has cases that pytest left out this time, so it is kept as {name!r}.",
    "被替换的运行包含这次 pytest 略过的用例，因此保留为 {name!r}。",
)


def draft_name(name: str) -> str:
    """What a replacement is stored under until it has finished."""
    return f"{name:.240} (replacing)"


def discard(connection: sa.Connection, old: Experiment) -> str | None:
    """Delete the run, unless it has labels or a sheet that waits for them. Then it gets another name, given back."""
    if connection.scalar(sa.select(sa.exists().where(labels.c.experiment_id == old.id))):
        return _set_aside(connection, old)
    connection.execute(experiments.delete().where(experiments.c.id == old.id))
    return None


def _set_aside(connection: sa.Connection, old: Experiment) -> str:
    return rename(connection, old, f"{old.name:.230} (replaced {old.id[:6]})").name


def rename(connection: sa.Connection, run: Experiment, name: str) -> Experiment:
    run = run.model_copy(update={"name": name})
    connection.execute(experiments.update().where(experiments.c.id == run.id), {"name": name, "body": run.to_json()})
    return run


def take_over(connection: sa.Connection, new: Experiment, old: Experiment) -> Experiment:
    """The new run gets the old one's name, and its labels wherever the case and the answer are the same."""
    if _carry_labels(connection, new, old) and new.left_out <= old.left_out:
        connection.execute(labels.delete().where(labels.c.experiment_id == old.id))
    if new.left_out > old.left_out:
        new = new.model_copy(update={"notes": (*new.notes, _KEPT_WHOLE.fill(name=_set_aside(connection, old)))})
    elif kept := discard(connection, old):
        new = new.model_copy(update={"notes": (*new.notes, _KEPT.fill(name=kept))})
    return rename(connection, new, old.name)


def _carry_labels(connection: sa.Connection, new: Experiment, old: Experiment) -> bool:
    """Says whether the new run now has all of them."""
    given = connection.execute(
        sa.select(labels, trials.c.output, trials.c.error).join(trials).where(labels.c.experiment_id == old.id)
    ).all()
    if not given:
        return True
    before, after = ([it.as_scored(case) for case in all_cases(connection, it.dataset)] for it in (old, new))
    positions, metrics = {case.id: at for at, case in enumerate(after)}, {it.name for it in new.metrics}
    own = {
        (it.position, it.repeat, it.metric): it
        for it in connection.execute(sa.select(labels).where(labels.c.experiment_id == new.id))
    }
    rows, is_whole = [], True
    for label in given:
        at = positions.get((case := before[label.position]).id)
        answer = sa.select(trials.c.output, trials.c.error).where(
            trials.c.experiment_id == new.id, trials.c.position == at, trials.c.repeat == label.repeat
        )
        is_same = at is not None and after[at] == case and label.metric in metrics
        if not is_same or connection.execute(answer).first() != (label.output, label.error):
            is_whole = False
        elif there := own.get((at, label.repeat, label.metric)):
            is_whole &= label.body in (None, there.body)
        else:
            row = {name: getattr(label, name) for name in labels.columns.keys()}  # noqa: SIM118 - not a dict
            rows.append(row | {"experiment_id": new.id, "position": at})
    # A part of a sample is no random sample, and nor is one that was drawn from other cases.
    same_cases = positions.keys() == {case.id for case in before}
    if not (is_whole and same_cases) or any(it.draw is not None for it in own.values()):
        is_whole &= all(row["draw"] is None for row in rows)
        rows = [row | {"draw": None} for row in rows if row["body"]]
    if rows:
        connection.execute(labels.insert(), rows)
    return is_whole
