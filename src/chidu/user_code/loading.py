"""Import the object that MODULE:NAME or FILE.py:NAME names, and fingerprint a user's code."""

import dis
import functools
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.user_code.calling import describe_error


def load(spec: str) -> tuple[object, ModuleType]:
    """Import FILE.py:NAME or MODULE:NAME, and return the object with its module."""
    place, _, name = spec.rpartition(":")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        raise ChiduError(
            Phrase(
                f"Name your code as FILE.py:NAME or MODULE:NAME, such as bot.py:answer, not {spec!r}.",
                f"请用 文件.py:名称 或 模块:名称 指定代码，如 bot.py:answer，不能是 {spec!r}。",
            )
        )
    try:
        module = _import_file(Path(place)) if place.lower().endswith(".py") else _import_module(place)
    except ChiduError:
        raise
    except (Exception, SystemExit) as error:
        failure = describe_error(error)
        frames = [line for line in (failure.traceback or "").splitlines() if line.startswith('  File "')]
        where = "".join(f"\n{frame}" for frame in frames if "<frozen" not in frame and "importlib" not in frame)
        raise ChiduError(
            Phrase(f"Importing {place} failed with {failure}{where}", f"导入 {place} 失败：{failure}{where}")
        ) from error
    try:
        return functools.reduce(getattr, name.split("."), module), module
    except AttributeError:
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise ChiduError(
            Phrase(
                f"{place} has no {name}. It defines: {', '.join(own) or 'no function'}.",
                f"{place} 中没有 {name}。其中定义了：{', '.join(own) or '（没有函数）'}。",
            )
        ) from None


def _import_module(name: str) -> ModuleType:
    _make_importable(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise ChiduError(Phrase(f"There is no file {path}.", f"文件 {path} 不存在。"))
    path = path.resolve()
    parts, folder = [path.stem], path.parent
    while (folder / "__init__.py").is_file():  # Inside a package, so that its relative imports work.
        parts, folder = [folder.name, *parts], folder.parent
    for place in (Path.cwd(), path.parent, folder):
        _make_importable(place)
    name = ".".join(parts)
    if "." not in path.stem and _origin(name) == path:
        return importlib.import_module(name)

    name = f"_chidu_user_{digest(str(path))}"  # Its own name belongs to another module.
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ChiduError(Phrase(f"{path} is not a Python file.", f"{path} 不是 Python 文件。"))
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _origin(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def source_digest(function: Callable[..., Any], *, with_module_constants: bool = False) -> str | None:
    """Hash a function's source, the helpers beside it that it calls, and the constants that it was given.

    Returns None for an object whose settings cannot be told from its changing state.
    """
    parts = _parts(function, set(), with_module_constants)
    return None if parts is None else digest(parts)


def instance_digest(instance: object, up_to: type) -> str:
    """A digest of an object's methods and plain attributes, leaving out those that it inherits from `up_to`."""
    classes = [it for it in type(instance).__mro__ if it not in up_to.__mro__]
    members = {name: it for base in reversed(classes) for name, it in vars(base).items()} | vars(instance)
    unwrapped = {name: getattr(it, "__func__", it) for name, it in sorted(members.items())}
    methods = {name: _parts(it, set(), True) for name, it in unwrapped.items() if isinstance(it, FunctionType)}
    return digest(methods, _constants({name: it for name, it in members.items() if not name.startswith("__")}))


def _parts(function: Any, seen: set[int], with_module_constants: bool) -> list[object] | None:
    if isinstance(function, functools.partial):
        inner = _parts(function.func, seen, with_module_constants)
        keywords = sorted(function.keywords.items())
        return inner and [inner, _constants(dict(enumerate(function.args))), _constants(dict(keywords))]
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return None
    if id(function) in seen:
        return [function.__name__]
    seen.add(id(function))

    read, written = _names(function.__code__)
    known = inspect.getclosurevars(function).nonlocals
    in_module = {name: function.__globals__[name] for name in read if name in function.__globals__}
    helpers = [
        _parts(value, seen, with_module_constants)
        for _, value in sorted({**in_module, **known}.items())
        if isinstance(value, FunctionType) and value.__module__ == function.__module__
    ]
    # In a file, a global may hold a start time or a key, and the file itself is checked. A notebook has no file.
    by_file = "__file__" in function.__globals__
    settings = {name: it for name, it in in_module.items() if not by_file or (with_module_constants and name.isupper())}
    settings |= known
    defaults = {name: it.default for name, it in inspect.signature(function).parameters.items()}
    fixed = {name: value for name, value in settings.items() if name not in written}
    return [_text(function), helpers, _constants(fixed), _constants(defaults)]


def _text(function: FunctionType) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # Typed at a prompt.
        return repr(_instructions(function.__code__))


def _instructions(code: CodeType) -> list[object]:
    constants = [_instructions(value) if isinstance(value, CodeType) else value for value in code.co_consts]
    return [code.co_code, code.co_names, constants]


def _names(code: CodeType) -> tuple[set[str], set[str]]:
    """The globals that code reads, and the outer variables that it assigns: counters, not settings."""
    instructions = list(dis.get_instructions(code))
    read = {step.argval for step in instructions if step.opname == "LOAD_GLOBAL"}
    written = {step.argval for step in instructions if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            more_read, more_written = _names(nested)
            read, written = read | more_read, written | more_written
    return read, written


def _constants(values: dict[Any, Any]) -> dict[str, str]:
    return {str(name): repr(value) for name, value in values.items() if _is_constant(value)}


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, str | int | float | re.Pattern)
