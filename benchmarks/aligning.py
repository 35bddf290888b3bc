"""How many errors a keyless judge sheds on a public set after aligning it on 100 of that set's labels.

The labels come from groups that `local`'s network was not trained on. Errors are counted on other groups, on which it
was neither trained nor calibrated. A draw whose judge is not adopted counts with the plain judge's errors.
"""

import argparse
import asyncio
import hashlib
import random
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from labelled_sets import Verdict
from measuring import print_table

from chidu.config import JudgeConfig
from chidu.judges.aligned.features import passes
from chidu.judges.aligned.judge import revised
from chidu.judges.aligned.labelled import Labelled
from chidu.judges.aligned.learning import Learner
from chidu.judges.aligned.record import Alignment
from chidu.judges.base import Judge
from chidu.judges.factory import KEYLESS, create_judge
from chidu.stats.paired import ALPHA, paired_test

sys.path.insert(0, str(Path(__file__).parents[1] / "training"))
import corpus


class Draw(NamedTuple):
    adopted: bool
    before: Sequence[Verdict]
    after: Sequence[Verdict]

    @property
    def is_worse(self) -> bool:
        """Beyond chance."""
        gains = [wrong(old) - wrong(new) for old, new in zip(self.before, self.after, strict=True)]
        test = paired_test(gains, [it.row["group"] for it in self.before])
        return test.delta < 0 and test.p < ALPHA


def wrong(it: Verdict) -> bool:
    return it.passed != it.row["label"]


def errors(verdicts: Sequence[Verdict]) -> float:
    return fmean(map(wrong, verdicts))


def balanced_errors(verdicts: Sequence[Verdict]) -> float:
    return fmean(errors([it for it in verdicts if it.row["label"] == side]) for side in (True, False))


def calibration_error(verdicts: Sequence[Verdict]) -> float:
    """The mean gap between confidence and the share that are right, over five bands of confidence."""
    gaps = [0.0] * 5
    for it in verdicts:
        gaps[int(10 * it.confidence) - 5] += it.confidence - (not wrong(it))
    return sum(map(abs, gaps)) / len(verdicts)


def unseen_rows(folder: Path, most: int) -> dict[str, list[dict]]:
    """Each set's test rows, and then as many of its calibration rows as there is room for."""
    parts = {part: corpus.public_sets(folder, part) for part in ("test", "calibration")}

    def place(row: dict) -> str:
        return hashlib.sha256(f"align:{row['group']}".encode()).hexdigest()

    return {
        name: [row | {"part": part} for part in parts for row in sorted(parts[part].get(name, []), key=place)][:most]
        for name in parts["test"]
    }


async def draws_on(name: str, rows: Sequence[dict], judge: Judge, labels: int, count: int) -> list[Draw]:
    requests = {row["id"]: corpus.request_of(row) for row in rows}
    known = dict(zip(requests.values(), await asyncio.gather(*map(judge.ask, requests.values())), strict=True))
    rows = [row for row in rows if passes(known[requests[row["id"]]]) is not None]

    async def recall(_: Judge, asked: Sequence) -> list:
        return [known[it] for it in asked]

    def judged(row: dict, correction) -> Verdict:
        request = requests[row["id"]]
        verdict = revised(correction, request, known[request]) if correction else known[request]
        return Verdict(row, passes(verdict), verdict.confidence, verdict)

    learner = Learner(judge, Alignment(name="it", base=judge.name, base_fingerprint=judge.fingerprint), recall, 0)
    groups, draws = [list(own) for _, own in groupby(rows, lambda it: it["group"])], []
    for seed in range(count):
        taught = [row for own in random.Random(seed).sample(groups, len(groups)) for row in own][:labels]
        given = [Labelled(it["id"], requests[it["id"]], it["label"], group=it["group"]) for it in taught]
        outcome, used = await learner.learn(name.partition("-")[0], given), {it["group"] for it in taught}
        rest = [row for row in rows if row["part"] == "test" and row["group"] not in used]
        correction = None if outcome.objection else outcome.correction
        draws.append(Draw(bool(correction), *([judged(row, it) for row in rest] for it in (None, correction))))
    return draws


def print_draws(found: dict[str, list[Draw]]) -> None:
    table, cuts = [], []
    for name, draws in found.items():
        plain, balanced, gaps = (
            [fmean(measure(getattr(it, side)) for it in draws) for side in ("before", "after")]
            for measure in (errors, balanced_errors, calibration_error)
        )
        cuts.append([1 - after / before for before, after in (plain, balanced)])
        table.append(
            [
                name,
                round(fmean(len(it.before) for it in draws)),
                f"{sum(it.adopted for it in draws)} of {len(draws)}",
                *(f"{100 * before:.1f} → {100 * after:.1f}" for before, after in (plain, balanced, gaps)),
                f"{cuts[-1][0]:.0%}",
                sum(it.is_worse for it in draws),
            ]
        )
    head = ["Set", "Rows", "Adopted", "Errors, %", "Balanced errors, %", "Calibration error", "Fewer errors"]
    print_table([*head, "Draws worse beyond chance"], table)
    plain, balanced = map(fmean, zip(*cuts, strict=True))
    print(f"Mean over the sets: {plain:.1%} fewer errors, and {balanced:.1%} fewer balanced errors.")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    parser.add_argument("--judge", choices=KEYLESS, default="local")
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--rows", type=int, default=500, help="the most to judge of each set")
    args = parser.parse_args()
    judge = create_judge(JudgeConfig(judge=args.judge))
    await judge.open()
    sets = unseen_rows(args.data, args.rows)
    print_draws({name: await draws_on(name, rows, judge, args.labels, args.draws) for name, rows in sets.items()})
    await judge.close()


if __name__ == "__main__":
    asyncio.run(main())
