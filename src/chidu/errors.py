"""The errors that chidu raises on purpose. Each message names its cause and, where there is one, the fix."""

import errno
import importlib.util
import os
import re
import shlex
import shutil
import sys
from typing import Self

from chidu.i18n import Phrase

_OS_ERRORS_IN_CHINESE = {
    errno.ENOENT: "文件或目录不存在",
    errno.EACCES: "没有权限",
    errno.EPERM: "没有权限",
    errno.EEXIST: "已有同名文件",
    errno.EISDIR: "这是一个目录",
    errno.ENOTDIR: "路径中有一段不是目录",
    errno.ENOSPC: "磁盘空间不足",
    errno.EROFS: "文件系统是只读的",
    errno.ENAMETOOLONG: "文件名太长",
}


class ChiduError(Exception):
    """Bad input or usage, or a run that cannot go on. The command line prints it and exits with 2."""

    def __init__(self, message: str | Phrase = "") -> None:
        """Pass a `Phrase` for any error that an ordinary user may meet. `str(error)` is always the English one."""
        self.phrase = message if isinstance(message, Phrase) else Phrase(message, message)
        super().__init__(self.phrase.en)

    def followed_by(self, *lines: Phrase) -> Self:
        """The same kind of error, with more lines after its message."""
        every = (self.phrase, *lines)
        return type(self)(Phrase("\n".join(it.en for it in every), "\n".join(it.zh for it in every)))


class NotFoundError(ChiduError):
    """What was named is not in the store."""


class ConflictError(ChiduError):
    """Someone else has changed the same thing."""


class DatasetError(ChiduError):
    """An evaluation set cannot be read or written."""


class StoreError(ChiduError):
    """The store cannot be opened, read or written."""


class JudgeUnavailableError(ChiduError):
    """The judge can answer nothing at all, so the run stops."""


class BudgetError(ChiduError):
    """The next request could cost more than is left, so the run stops."""


class JudgeError(Exception):
    """A judge could not answer one request. The scores that need it fail, and the run goes on."""

    def __init__(self, kind: str, message: str, raw: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.raw = raw


def check_range(name: str | Phrase, value: float, lowest: float, highest: float, *, whole: bool = False) -> None:
    """Raise unless the value is a number from `lowest` to `highest`. `name` is what the error calls it."""
    en, zh = (name.en, name.zh) if isinstance(name, Phrase) else (name, f"{name} ")
    if isinstance(value, bool) or not isinstance(value, int | float) or not lowest <= value <= highest:
        raise ChiduError(
            Phrase(
                f"{en} must be from {lowest:g} to {highest:g}, not {value!r}.",
                f"{zh}必须在 {lowest:g} 到 {highest:g} 之间，不能是 {value!r}。",
            )
        )
    if whole and not isinstance(value, int):
        raise ChiduError(Phrase(f"{en} must be a whole number, not {value!r}.", f"{zh}必须是整数，不能是 {value!r}。"))


def os_reason(error: OSError) -> Phrase:
    """Say why a file operation failed. The system's own words stand in where there is no translation."""
    text = error.strerror or str(error)
    return Phrase(text, _OS_ERRORS_IN_CHINESE.get(error.errno or 0, text))


def missing_extra(what: str | Phrase, extra: str) -> Phrase:
    """Say that `what` needs an optional extra, and give the command that installs it.

    The command names the extra's libraries. Asked for `chidu[extra]`, pip might fetch another package so named.
    """
    if not (libraries := _libraries_of(extra)):
        return Phrase(
            '{what} needs the {extra} extra. In chidu\'s folder, run: pip install ".[{extra}]"',
            '{what} 需要可选依赖 {extra}。请在 chidu 的目录中运行：pip install ".[{extra}]"',
        ).fill(what=what, extra=extra)
    quoted = " ".join(f'"{library}"' for library in libraries)
    return Phrase(
        "{what} needs the {extra} extra. Run: {command}", "{what} 需要可选依赖 {extra}。请运行：{command}"
    ).fill(what=what, extra=extra, command=f"{_install_command()} {quoted}")


def _libraries_of(extra: str) -> list[str]:
    """Empty if chidu runs from its source, or was installed before it had this extra."""
    from importlib import metadata  # Slow to import, and every command imports this module.

    try:
        requirements = metadata.requires("chidu") or []
    except metadata.PackageNotFoundError:
        return []
    of_the_extra = re.compile(rf"""(.+?) *; *extra == ['"]{re.escape(extra)}['"]""")
    return [found[1] for found in map(of_the_extra.fullmatch, requirements) if found]


def _install_command() -> str:
    """For this interpreter's environment, whichever one is active. Those that uv makes have no pip."""
    python = f'"{sys.executable}"' if os.name == "nt" else shlex.quote(sys.executable)
    if importlib.util.find_spec("pip"):
        return f"{python} -m pip install"
    if shutil.which("uv"):
        return f"uv pip install --python {python}"
    return f"{python} -m ensurepip && {python} -m pip install"
