"""Read the files that a promptfoo file names with file://."""

from collections.abc import Callable, Iterator
from pathlib import Path

from chidu.datasets import limits
from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import BadInputError, Notes, excerpt, within
from chidu.datasets.grid import Rows
from chidu.datasets.json_files import json_values
from chidu.datasets.values import SourceRow
from chidu.i18n import Phrase

LINK = "file://"
_SCRIPTS = (".js", ".cjs", ".mjs", ".ts", ".py", ".rb")
_NOT_BESIDE = Phrase(
    "{link} names no file in this file's folder or below it, and chidu reads no others. "
    "Copy it there, or write what it holds in its place",
    "{link} 不是本文件所在文件夹（或其子文件夹）中的文件，chidu 不读取其他位置。请把它复制过来，或直接写入其内容",
)
_A_SCRIPT = Phrase(
    "{link} is a script, and chidu runs no code from a dataset. Write what it returns in its place",
    "{link} 是脚本，chidu 不会运行数据集中的代码。请直接写入它返回的内容",
)


def is_link(value: object) -> bool:
    return isinstance(value, str) and value.startswith(LINK)


def is_script(link: str) -> bool:
    return Path(link.removeprefix(LINK).partition(":")[0]).suffix in _SCRIPTS


class Links:
    """Reads nothing outside one folder, so that an upload cannot name a file of the server."""

    def __init__(self, folder: Path | None, rows_of: Callable[[Path], Rows], notes: Notes) -> None:
        """Data that came from no file has no `folder`."""
        self._folder = folder and folder.resolve()
        self._rows_of = rows_of
        self._notes = notes
        self._contents: dict[tuple[str, bool], object] = {}

    def rows(self, link: str) -> Iterator[SourceRow]:
        """The rows of each file that a name or a pattern such as tests/*.yaml matches."""
        for path in self._paths(link):
            try:
                yield from (it._replace(place=within(path.name, it.place)) for it in self._rows_of(path)())
            except BadInputError as error:
                raise error.at(path.name) from None

    def content(self, link: str, *, parse: bool = True) -> object:
        """A file's text, or with `parse` the value in a JSON or YAML file."""
        if (link, parse) not in self._contents:
            path, *others = self._paths(link)
            try:
                if others:
                    raise BadInputError(Phrase("this matches several files. Name one", "匹配到多个文件，请指定一个"))
                self._contents[link, parse] = self._read(path, parse)
            except BadInputError as error:
                raise error.at(link) from None
        return self._contents[link, parse]

    def _read(self, path: Path, parse: bool) -> object:
        from chidu.datasets.yaml_files import yaml_documents

        limits.check(path.stat().st_size, limits.DOCUMENT_BYTES, limits.OF_FILE_BYTES)
        text = "".join(TextFile(path, None, self._notes).lines())
        if not parse or path.suffix not in (".json", ".yaml", ".yml"):
            return text.strip()
        return next(iter(json_values(text) if path.suffix == ".json" else yaml_documents(text)), None)

    def _paths(self, link: str) -> list[Path]:
        if is_script(link):
            raise BadInputError(_A_SCRIPT.fill(link=excerpt(link)))
        name, folder = Path(link.removeprefix(LINK)), self._folder
        try:
            is_pattern = "*" in str(name) and ".." not in name.parts
            found = [] if folder is None else sorted(folder.glob(str(name))) if is_pattern else [folder / name]
            paths = [it for it in found if folder and it.resolve().is_relative_to(folder) and it.is_file()]
        except (ValueError, NotImplementedError, OSError):
            paths = []
        if not paths:
            raise BadInputError(_NOT_BESIDE.fill(link=excerpt(link)))
        return paths
