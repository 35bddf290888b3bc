"""Draw a run's random sample for people to label, and match a sheet's rows to the answers that it showed."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chidu.analysis.labels import new_label
from chidu.analysis.results import Result
from chidu.analysis.run import Run
from chidu.datasets.labels import GivenLabel
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.label import Label, Origin, SampledTrial, Subject
from chidu.models.trial import Trial
from chidu.text.words import fold

_UNFINISHED = Phrase(
    "The run {name!r} is unfinished, so no sample would stand for all of it.",
    "运行 {name!r} 尚未完成，抽出的样本无法代表整体。",
)
_NOTHING_TO_LABEL = Phrase(
    "No case of {name!r} passed or failed {metric}, so there is nothing to label.",
    "{name!r} 中没有用例被 {metric} 判为通过或未通过，因此没有可标注的内容。",
)
_NEEDS_AN_ITEM = Phrase(
    "{place}: the case has several answers, so a label needs the item column of a drawn sample.",
    "{place}：这个用例有多个回答，因此人工标注需要带有抽样表中的 item 列。",
)
_NO_SUCH = Phrase(
    "{place}: there is no such {what} ({id!r}) in {names}, so nothing was saved. Was this file made for another run? "
    "A comparison's sheet is read with the --against that drew it.",
    "{place}：{names} 中没有这个{what}（{id!r}），因此没有保存任何内容。这个文件是否属于另一次运行？"
    "为比较抽取的表，读入时也要带上同一个 --against。",
)
_SHIFTED = Phrase(
    "{place}: the item belongs to the case {own!r}, not {id!r}, so nothing was saved. Was one column sorted alone?",
    "{place}：这一行的 item 属于用例 {own!r}，而不是 {id!r}，因此没有保存任何内容。是否只对某一列排了序？",
)
_ANOTHER_ANSWER = Phrase(
    "{place}: the row shows another answer than its item stands for, so nothing was saved. "
    "Was the answer edited, or were some columns sorted without the rest?",
    "{place}：这一行的回答与它的 item 不符，因此没有保存任何内容。是否改动过回答，或只对部分列排了序？",
)
_GIST = 40
_BOTH_WAYS = Phrase(
    "{place}: an earlier row gives the same answer the opposite label.",
    "{place}：前面有一行对同一回答给出了相反的标注。",
)
_OPPOSITE = Phrase(
    "{place}: {author} has given this case the opposite label, so nothing was saved. "
    "Clear this cell, or pass --replace.",
    "{place}：这个用例已有相反的标注（标注者：{author}），因此没有保存任何内容。请清空该单元格，或加 --replace。",
)
_PART_OF_THE_SAMPLE = Phrase(
    "Some of these cases are in the run's random sample, which labels of your own choosing would bias. "
    "Label them on the drawn sheet, with its item column.",
    "其中一些用例属于这次运行的随机样本，自行挑选标注会使样本产生偏差。请在抽样表上标注，并保留 item 列。",
)


def check_finished(run: Run) -> None:
    if run.missing_scores:
        raise ChiduError(_UNFINISHED.fill(name=run.info.name))


def draw_sample(run: Run, metric: str, size: int) -> list[SampledTrial]:
    """One trial from each of `size` random cases. An earlier sample is kept and, if it is smaller, extended."""
    check_finished(run)
    drawn = [it for it in run.sample if it.metric == metric]
    taken, candidates = {it.position for it in drawn}, dict[int, list[int]]()
    for row in run.judges_rows:
        if metric in row.passed and row.position not in taken:
            candidates.setdefault(row.position, []).append(row.repeat)
    if not candidates and not drawn:
        raise ChiduError(_NOTHING_TO_LABEL.fill(name=run.info.name, metric=metric))

    # The run's id is random, so digests of it give a shuffle that is the same each time it is asked for.
    shuffled = sorted(candidates, key=lambda position: digest(run.info.id, position))
    for draw, position in enumerate(shuffled[: max(size - len(drawn), 0)], drawn[-1].draw + 1 if drawn else 0):
        repeat = min(candidates[position], key=lambda repeat: digest(run.info.id, position, repeat))
        drawn.append(SampledTrial(position=position, repeat=repeat, metric=metric, draw=draw))
    return drawn


def item_code(metric: str, trial: Trial) -> str:
    """Make a code that ties a sheet's row to the exact answer it shows, and that no spreadsheet takes for a number."""
    return f"{metric}#{digest(trial.case.id, trial.repeat, trial.output and trial.output.canonical_json())[:10]}"


class MatchedRow(NamedTuple):
    row: GivenLabel
    run: Run
    result: Result

    @property
    def place(self) -> tuple[int, int]:
        return self.result.position, self.result.trial.repeat


def match_rows(runs: Sequence[Run], metric: str, rows: Sequence[GivenLabel]) -> list[MatchedRow]:
    """Find the trial that each row is about, by its item or else by its case's id."""
    wanted, ids = {row.item or row.id for row in rows}, set[str]()
    found: dict[str, tuple[Run, Result]] = {}
    for run in runs:
        for result in run.results():
            ids.add(result.trial.case.id)
            found |= {
                it: (run, result) for it in (item_code(metric, result.trial), result.trial.case.id) if it in wanted
            }
    for row in rows:
        if not row.item and (len(runs) > 1 or runs[0].info.repeats > 1):
            raise ChiduError(_NEEDS_AN_ITEM.fill(place=row.place))
        if (name := row.item or row.id) not in found or (row.item and "#" not in row.item):
            what, names = (
                Phrase("answer", "回答") if row.item else Phrase("case", "用例"),
                ", ".join(repr(it.info.name) for it in runs),
            )
            raise ChiduError(_NO_SUCH.fill(place=row.place, what=what, id=name, names=names))
        if row.id in ids and row.id != (own := found[name][1].trial.case.id):
            raise ChiduError(_SHIFTED.fill(place=row.place, own=own, id=row.id))
    matched = [MatchedRow(row, *found[row.item or row.id]) for row in rows]
    shown = {_gist(it.result.trial.answer) for it in matched} - {""}
    for row, _, result in matched:
        # A spreadsheet may rewrite a short answer as a number or a date, so that alone proves nothing.
        gist = _gist(row.answer)
        is_another = gist != _gist(result.trial.answer) and (gist in shown or len(gist) == _GIST)
        if row.item and is_another and not result.trial.error:
            raise ChiduError(_ANOTHER_ANSWER.fill(place=row.place))
    return matched


def _gist(text: str) -> str:
    """The first letters and digits of a text, which saving a sheet leaves alone."""
    return "".join(itertools.islice(filter(str.isalnum, fold(text[:2000])), _GIST))


def answered_in(sample: Iterable[SampledTrial], metric: str, matched: Sequence[MatchedRow]) -> list[SampledTrial]:
    """The trials of a run's sample that these rows label."""
    drawn, places = {(it.position, it.repeat): it for it in sample if it.metric == metric}, {it.place for it in matched}
    if not all(it.row.item for it in matched) and drawn.keys() & places and not drawn.keys() <= places:
        raise ChiduError(_PART_OF_THE_SAMPLE)
    return [drawn[it].model_copy(update={"answered": True}) for it in drawn.keys() & places]


def labels_of(
    matched: Iterable[tuple[MatchedRow, Origin]], metric: str, replace: bool
) -> Iterator[tuple[Label, Subject]]:
    """Make each row's label. A sheet has not seen the labels that were given since it was drawn, so those stand."""
    given: dict[str, bool] = {}
    for (row, run, result), origin in matched:
        label, subject = new_label(run.info, result, metric, row.passed, row.note, None, origin)
        if given.setdefault(label.key, row.passed) != row.passed:
            raise ChiduError(_BOTH_WAYS.fill(place=row.place))
        if (old := run.known_labels.get(metric, {}).get(label.key)) and not replace:
            check_agrees(old, row)
            note = old.note if row.note in old.note else row.note if old.note in row.note else f"{old.note} {row.note}"
            label = label.model_copy(update={"note": note, "author": old.author, "given_at": old.given_at})
        yield label, subject


def check_agrees(stored: Label, row: GivenLabel) -> None:
    if stored.passed != row.passed:
        raise ChiduError(_OPPOSITE.fill(place=row.place, author=stored.author or Phrase("someone", "未署名")))
