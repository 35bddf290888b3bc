"""Expand a sweep's targets, grid and list of settings into the runs that it makes."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

from chidu.config import SweepConfig
from chidu.config.params import Unquoted
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.run import TARGET
from chidu.targets.http.settings import as_http_target
from chidu.targets.target import name_of

MOST_SETTINGS = 200

_TOO_MANY = Phrase(
    "This sweep has {count:,} settings ({sizes}), and the limit is {most}. Try fewer values.",
    "这次扫参有 {count:,} 组参数（{sizes}），上限是 {most} 组。请减少取值。",
)
TOO_FEW = Phrase(
    "A sweep needs at least two settings, as in --param k=1,3,5. In Python and chidu.toml, the values to try go in "
    "`grid`, while `params` is passed to every setting as it is.",
    "扫参至少需要两组参数，例如 --param k=1,3,5。在 Python 和 chidu.toml 中，要尝试的取值写在 `grid` 里，"
    "`params` 则原样传给每一组。",
)
_NO_TARGET = Phrase("A sweep calls your app, so it needs a --target.", "扫参需要调用应用，请用 --target 指定。")
_NOT_TABLES = Phrase(
    "`grid` and `params` are tables of parameters, and `settings` is a list of such tables.",
    "`grid` 和 `params` 应是参数表，`settings` 应是由参数表组成的列表。",
)
_NO_VALUES = Phrase("The grid has no value for {name}.", "grid 中的 {name} 没有取值。")
_IN_BOTH = Phrase(
    "{name} is both in the grid, or a --param, and in the list of settings. Keep it in one of them.",
    "{name} 同时出现在 grid（或 --param）和 settings 中，请只保留一处。",
)


class Setting(NamedTuple):
    target: Any
    params: dict[str, Any]
    target_label: str | None
    """None unless the targets differ."""


def settings_of(config: SweepConfig) -> list[Setting]:
    """Each listed setting with each cell of the grid. Too many are refused before any is made."""
    listed, given = config.settings or [{}], config.grid or {}
    if not isinstance(listed, Sequence) or not all(
        isinstance(it, Mapping) for it in (given, config.params or {}, *listed)
    ):
        raise ChiduError(_NOT_TABLES)
    grid = {name: _values(it) for name, it in given.items()}
    if isinstance(config.target, list | tuple):
        grid = {TARGET: config.target} | {name: it for name, it in grid.items() if name != TARGET}
    if name := next((name for name, values in grid.items() if not len(values)), None):
        raise ChiduError(_NO_VALUES.fill(name=name))
    if name := next((name for it in listed for name in it if name in grid), None):
        raise ChiduError(_IN_BOTH.fill(name=name))
    if (count := len(listed) * math.prod(map(len, grid.values()))) > MOST_SETTINGS:
        sizes = [f"{len(listed)} settings"] * (len(listed) > 1) + [f"{len(it):,} {name}" for name, it in grid.items()]
        raise ChiduError(_TOO_MANY.fill(count=count, sizes=" × ".join(sizes), most=MOST_SETTINGS))
    cells = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    every = [{**(config.params or {}), **own, **cell} for own in listed for cell in cells]
    targets = [it.text if isinstance(it, Unquoted) else it for it in (its.pop(TARGET, config.target) for its in every)]
    if any(it is None or (isinstance(it, str) and not it) for it in targets):
        raise ChiduError(_NO_TARGET)
    if len(every) < 2:
        raise ChiduError(TOO_FEW)
    return list(map(Setting, targets, every, _labels(targets)))


def _values(given: Any) -> Any:
    """A range stays one, so that a huge one is counted and never made."""
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [given]
    if isinstance(given, set | frozenset):  # Its order could differ when the sweep is resumed.
        return sorted(given, key=repr)
    return given if isinstance(given, Sized) else list(itertools.islice(given, 10**6))


def _labels(targets: Sequence[Any]) -> Sequence[str | None]:
    keys = [it if isinstance(it, str) else id(it) for it in targets]
    names = {key: _name(it) for key, it in zip(keys, targets, strict=True)}
    if len(names) == 1:
        return [None] * len(targets)
    counts = Counter(names.values())
    labels = {key: f"{it}#{number}" if counts[it] > 1 else it for number, (key, it) in enumerate(names.items(), 1)}
    return [labels[key] for key in keys]


def _name(target: Any) -> str:
    if over_http := as_http_target(target):
        return over_http.address.name  # Its query may hold a key.
    return target if isinstance(target, str) else name_of(target).rpartition("<locals>.")[2]
