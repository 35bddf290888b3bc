"""What each platform's apps are sent, and how their replies are read."""

import importlib
import pkgutil

from chidu.targets.http.presets.base import Preset
from chidu.targets.http.presets.plain import Plain

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

PRESETS = {it.name: it for it in sorted(Preset.__subclasses__(), key=lambda it: it.name) if it.name}


def preset_for(name: str | None, path: str, *, names_variables: bool) -> type[Preset]:
    return PRESETS[name].for_path(path, names_variables=names_variables) if name else Plain
