"""Find an aligned judge by its name in the store, or read it from its file."""

import re
from pathlib import Path

from pydantic import ValidationError

from chidu.config import Config
from chidu.errors import ChiduError, NotFoundError, os_reason
from chidu.i18n import Phrase, first_few
from chidu.judges.aligned.record import FORMAT, NAME, VERSIONED, Alignment
from chidu.models.base import first_error
from chidu.utils.system import expanded

_UNREADABLE = Phrase("The judge's file {source} cannot be read: {cause}.", "无法读取评判器文件 {source}：{cause}。")
_NOT_A_JUDGE = Phrase(
    "{source} is no judge that this release of chidu can read ({fault}). `chidu judge align` writes one.",
    "{source} 不是这个版本的 chidu 能读取的评判器（{fault}）。可用 `chidu judge align` 生成。",
)
_NO_SUCH_VERSION = Phrase("There is no judge {named}. The store has: {known}.", "没有评判器 {named}。库中有：{known}。")
_NOT_HERE = Phrase(
    "This store has no judge {named}. Pass the --db that has it, or the file that `chidu judge export` writes.",
    "这个库中没有评判器 {named}。请用 --db 指定它所在的库，或改用 `chidu judge export` 写出的文件。",
)


def is_a_file(named: str) -> bool:
    return named.lower().endswith(".json")


def is_aligned(name: str) -> bool:
    """Whether a run's judge goes by an aligned judge's name."""
    return is_a_file(name) or bool(VERSIONED.fullmatch(name))


def find_alignment(named: str, config: Config) -> Alignment | None:
    """The judge that FILE.json, NAME or NAME@VERSION names. None if the store has no judge of that name."""
    if is_a_file(named):
        try:
            return _parsed(expanded(named).read_bytes(), named)
        except OSError as error:
            raise ChiduError(_UNREADABLE.fill(source=named, cause=os_reason(error))) from None
    name, number = found.groups() if (found := VERSIONED.fullmatch(named)) else (named, None)
    if not re.fullmatch(NAME, name):
        return None
    from chidu.store import Store  # Slow to import, and most judges need none.

    if not Store.exists(config.db):
        return None
    with Store(config.db) as store:
        versions = store.judges.versions(name)
    if not versions:
        return None
    if (wanted := int(number or max(versions))) not in versions:
        raise NotFoundError(_NO_SUCH_VERSION.fill(named=named, known=first_few([f"{name}@{it}" for it in versions])))
    return _parsed(versions[wanted], named).model_copy(update={"number": wanted})


def not_here(named: str) -> NotFoundError:
    return NotFoundError(_NOT_HERE.fill(named=named))


def holds_a_judge(file: Path) -> bool:
    with file.open("rb") as opened:
        return f'"{FORMAT}"'.encode() in opened.read(200)


def _parsed(body: str | bytes, source: str) -> Alignment:
    try:
        return Alignment.model_validate_json(body.removeprefix(b"\xef\xbb\xbf") if isinstance(body, bytes) else body)
    except ValidationError as error:
        fault = first_error(error)
        said = Phrase("{path}: {rule}", "{path}：{rule}").fill(path=fault.path[:80], rule=fault.phrase)
        raise ChiduError(_NOT_A_JUDGE.fill(source=source, fault=said if fault.path else fault.phrase)) from None
