"""Detect whether the app has changed since a run began, so that old answers never pass as new ones."""

import contextlib
import hashlib
import itertools
import math
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.run import TargetIdentity
from chidu.utils.system import git, head_commit

_NOT_THE_PROJECT = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_MOST_SIDE_FILES, _MOST_FOLDERS = 2000, 500
_LARGEST_HASHED_FILE = 1_000_000
_SLACK = 0.1


@dataclass(frozen=True)
class TargetChange:
    certain: bool
    description: str | Phrase


class Project:
    """The files around a target: its git checkout, or else its folder."""

    def __init__(self, module_file: Path | None, store: Path | None) -> None:
        self._module_file = module_file
        self._store = store
        own_file = module_file and _NOT_THE_PROJECT.isdisjoint(module_file.parts)
        self._folder = module_file.parent if module_file and own_file else Path.cwd()
        top = git(self._folder, "rev-parse", "--show-toplevel").strip()
        here = Path.cwd().resolve()
        self._root = Path(top) if top else here if self._folder.is_relative_to(here) else self._folder
        self.commit = head_commit(self._root) if top else None

    def identify(self, name: str, source: str | None) -> TargetIdentity:
        """Fingerprint the target and its files. `source` is the digest of the target itself, or None if it has none."""
        if is_remote(name):  # The files here say nothing about it.
            return TargetIdentity(name=name, code=source)
        script = self._script()  # It is edited between attempts, if only to add retry_errors=True.
        modules = self._modules() - script
        edited = self._from_git("diff", "HEAD", "--name-only", "-z") - script
        tracked = set(git(self._root, "ls-files", "-z").split("\0"))
        elsewhere = self._module_file and not self._relative([self._module_file]) and file_digest(self._module_file)
        return TargetIdentity(
            name=name,
            code=source and digest(source, self.commit, self._digests(edited), elsewhere),
            modules=self._digests(modules),
            side_files=self._digests([*script, *itertools.islice(self._others(tracked | modules), _MOST_SIDE_FILES)]),
        )

    def change_since(self, before: TargetIdentity, now: TargetIdentity, last_saved: float) -> TargetChange | None:
        """Say how the target has changed, or may have. Returns None if it has not."""
        if before.name != now.name:
            return TargetChange(True, Phrase(f"its target was {before.name}", f"它当时的应用是 {before.name}"))
        if is_remote(now.name):
            if before.code != now.code:
                return TargetChange(
                    True,
                    Phrase(
                        "the target's preset, request, expressions or other settings differ",
                        "应用的预设、请求、表达式或其他设置不同",
                    ),
                )
            return TargetChange(
                False, Phrase("a change to an app behind a URL cannot be seen", "无法得知 URL 背后的应用是否有改动")
            )
        if module := self._first_changed(before.modules):
            return TargetChange(True, Phrase(f"{module} has changed", f"{module} 已改动"))
        if before.code != now.code:
            return TargetChange(
                True,
                Phrase(
                    "the target's code, the git commit or the uncommitted changes differ",
                    "应用的代码、git 提交或未提交的改动不同",
                ),
            )
        if now.code is None:
            return TargetChange(
                False, Phrase("a change to this target could not be seen", "无法得知这个应用是否有改动")
            )
        # What changed while the run was going on is the app's own output, such as a log or a cache.
        edited = {
            file: it for file, it in before.side_files.items() if _modified(self._root / file) > last_saved + _SLACK
        }
        if file := self._first_changed(edited):
            return TargetChange(
                False, Phrase(f"{file} has changed, and may be part of the app", f"{file} 已改动，它可能是应用的一部分")
            )
        return None

    def holds(self, path: Path) -> bool:
        return bool(self._relative([path]))

    def files_to_compare(self) -> tuple[list[Path], list[Path]]:
        """List the files to compare with another machine's copy.

        These are the app's modules, and the other files that are identified by their content.
        """
        script = self._script()
        modules = self._modules() - script
        others = itertools.islice(self._others(modules | script), _MOST_SIDE_FILES)
        paths = ([self._root / file for file in files] for files in (sorted(modules), others))
        comparable_modules, comparable_others = (list(filter(_is_hashed, it)) for it in paths)
        return comparable_modules, comparable_others

    def _script(self) -> set[str]:
        main = getattr(sys.modules.get("__main__"), "__file__", None)
        return set(self._relative([Path(main)] if main else []))

    def _modules(self) -> set[str]:
        loaded = [Path(file) for module in list(sys.modules.values()) if (file := _file_of(module))]
        return set(self._relative([*loaded, *self._folder.glob("*.py")]))

    def _others(self, known: set[str]) -> Iterator[str]:
        """Files other than those `known`, such as a prompt, an index or .env, nearest the top first."""
        folders = deque([self._root])
        for _ in range(_MOST_FOLDERS):
            with contextlib.suppress(OSError, IndexError), os.scandir(folders.popleft()) as listing:
                entries = sorted((it for it in listing if _may_be_input(it.name)), key=lambda it: it.name)
                if not any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
                    folders += (Path(it.path) for it in entries if it.is_dir(follow_symlinks=False))
                    files = (Path(it.path) for it in entries if it.is_file())
                    yield from self._relative(it for it in files if it.relative_to(self._root).as_posix() not in known)

    def _first_changed(self, digests: dict[str, str]) -> str | None:
        return next((file for file, old in digests.items() if file_digest(self._root / file) != old), None)

    def _digests(self, files: Iterable[str]) -> dict[str, str]:
        return {file: file_digest(self._root / file) for file in sorted(files)}

    def _from_git(self, *arguments: str) -> set[str]:
        listed = git(self._root, *arguments).split("\0")
        return set(self._relative(self._root / file for file in listed if file))

    def _relative(self, paths: Iterable[Path]) -> list[str]:
        """Keep the paths that belong to the project, relative to its root, except what this run writes."""
        candidates = (path.resolve() for path in paths if _NOT_THE_PROJECT.isdisjoint(path.parts))
        return [
            path.relative_to(self._root).as_posix()
            for path in candidates
            if path.is_relative_to(self._root)
            and not path.is_relative_to(Path(os.__file__).parent)
            and not (self._store and str(path).startswith(str(self._store.resolve())))
            and not _receives_our_output(path)
            and str(path).isprintable()
        ]


def is_remote(target_name: str) -> bool:
    return "://" in target_name


def _file_of(module: object) -> str | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) and file.endswith(".py") else None


def _may_be_input(name: str) -> bool:
    return name.startswith(".env") or not (name.startswith(".") or name.endswith(".log") or name in _NOT_THE_PROJECT)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_ctime  # Unlike mtime, it moves when a file is put in place by a move or a copy.
    except OSError:
        return math.inf


def _receives_our_output(path: Path) -> bool:
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return False


def _is_hashed(path: Path) -> bool:
    """Whether a file is identified by its content. Large files are not, nor is .env, so no secret's digest is kept."""
    try:
        return path.stat().st_size <= _LARGEST_HASHED_FILE and not path.name.startswith(".env")
    except OSError:
        return False


def file_digest(path: Path) -> str:
    try:
        if _is_hashed(path):
            return hashlib.sha256(path.read_bytes()).hexdigest()[:32]
        return digest((status := path.stat()).st_size, status.st_mtime_ns)
    except OSError:
        return "unreadable"
