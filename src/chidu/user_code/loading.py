"""Import the object that MODULE:NAME or FILE.py:NAME names."""

import functools
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from chidu.errors import ChiduError
from chidu.models.base import digest
from chidu.user_code.calling import describe_error


def load(spec: str) -> tuple[object, ModuleType]:
    place, _, name = spec.rpartition(":")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        raise ChiduError(f"Name your code as FILE.py:NAME or MODULE:NAME, such as bot.py:answer, not {spec!r}.")
    try:
        module = _import_file(Path(place)) if place.lower().endswith(".py") else _import_module(place)
    except ChiduError:
        raise
    except (Exception, SystemExit) as error:
        failure = describe_error(error)
        frames = [line for line in (failure.traceback or "").splitlines() if line.startswith('  File "')]
        where = "".join(f"\n{frame}" for frame in frames if "<frozen" not in frame and "importlib" not in frame)
        raise ChiduError(f"Importing {place} failed with {failure}{where}") from error
    try:
        return functools.reduce(getattr, name.split("."), module), module
    except AttributeError:
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise ChiduError(f"{place} has no {name}. It defines: {', '.join(own) or 'no function'}.") from None


def _import_module(name: str) -> ModuleType:
    _make_importable(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise ChiduError(f"There is no file {path}.")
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
            raise ChiduError(f"{path} is not a Python file.")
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
