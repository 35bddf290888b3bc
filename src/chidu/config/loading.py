"""Build a configuration from flags, the environment and chidu.toml."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from chidu.config import C, Config
from chidu.config.option import GRID, NUMBERS, PARAMS, ValueType, options_of
from chidu.errors import ChiduError
from chidu.i18n import Phrase


def load_config(config: type[C], flags: Mapping[str, Any], *, ignoring: Iterable[str] = ()) -> C:
    """Build a configuration from the flags that were typed, then the environment, then the project's file.

    The file has no say on the options in `ignoring`, nor on those that are part of them.
    """
    options, in_file = options_of(config), read_config_file()
    typed = {
        name: option.type.parse(str(option.flag), given) if (option := options.get(name)) and option.type else given
        for name, given in flags.items()
    }
    replaced = (name for name, value in typed.items() if name in in_file and str(value) != in_file[name])
    set_aside = {*ignoring, *replaced}
    values = {
        name: in_file[name]
        for name, option in options.items()
        if name in in_file and option.in_file and name not in ignoring and option.part_of not in set_aside
        if not os.environ.get(option.variable or "")
    }
    for name, value in typed.items():
        # One metric or parameter on the command line must not drop the file's others.
        merges = name in options and options[name].type in (NUMBERS, PARAMS, GRID)
        values[name] = values.get(name, {}) | value if merges else value
    return config(**values)


def read_config_file() -> dict[str, Any]:
    """The settings in the working folder's chidu.toml, or else under [tool.chidu] in its pyproject.toml."""
    own, shared = Path("chidu.toml"), Path("pyproject.toml")
    path = own if own.is_file() else shared
    try:
        content = path.read_bytes() if path.is_file() else b""
        # Another tool's broken pyproject.toml is not ours to complain about.
        document = tomllib.loads(content.decode("utf-8-sig")) if path is own or b"chidu" in content else {}
    except UnicodeDecodeError:
        raise ChiduError(
            Phrase(f"{path} cannot be read: it is not saved as UTF-8.", f"无法读取 {path}：它不是 UTF-8 编码。")
        ) from None
    except (OSError, ValueError) as error:
        raise ChiduError(Phrase(f"{path} cannot be read: {error}.", f"无法读取 {path}：{error}。")) from None
    tools = document.get("tool")
    table = tools.get("chidu") if isinstance(tools, dict) else None
    if path is own:
        table = {key: value for key, value in document.items() if key != "tool"} | (table or {})
    if not isinstance(table, dict | None):
        raise ChiduError(Phrase(f"{path}: tool.chidu must be a table.", f"{path}：tool.chidu 必须是表。"))
    return dict(_setting(path, key, value) for key, value in (table or {}).items())


def _setting(path: Path, written: str, value: object) -> tuple[str, object]:
    key = written.lower().replace("-", "_")
    known = dict(reversed(list(_file_keys(Config))))  # A subclass cannot change what a key means.
    if key.endswith("api_key"):
        variable = "CHIDU_TARGET_API_KEY" if key.startswith("target") else "CHIDU_JUDGE_API_KEY"
        raise ChiduError(
            Phrase(
                f"{path} is no place for a key, since it gets committed. Set {variable} instead.",
                f"{path} 会被提交到仓库，不能存放密钥。请改用环境变量 {variable}。",
            )
        )
    if key not in known:
        close, every = difflib.get_close_matches(key, known, n=1), ", ".join(sorted(known))
        en, zh = (f"Did you mean {close[0]}?", f"是否想写 {close[0]}？") if close else (every, f"可用的有：{every}")
        raise ChiduError(
            Phrase(f"{path} has an unknown setting, {written}. {en}", f"{path} 中没有 {written} 这项设置。{zh}")
        )
    name, kind = known[key]
    if type(value) not in kind.in_file:
        what = kind.description
        raise ChiduError(Phrase(f"{path}: {written} must be {what.en}.", f"{path}：{written} 必须是{what.zh}。"))
    return name, kind.parse(f"{path}: {written}", value)


def _file_keys(config: type[Config]) -> Iterator[tuple[str, tuple[str, ValueType]]]:
    """Each key that the file may have, with its field. An option goes by its field's name or by its flag's."""
    for name, option in options_of(config).items():
        if option.in_file and option.type and option.flag:
            alias = "dataset" if name == "data" else option.flag.partition("/")[0][2:].replace("-", "_")
            yield from ((key, (name, option.type)) for key in (name, alias))
    for subclass in config.__subclasses__():
        yield from _file_keys(subclass)
