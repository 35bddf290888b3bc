"""The workbench. Pages are rendered on the server; a form is posted as JSON and answered with where to go next."""

import importlib
import pkgutil

# Each module with a `router` is a page, so a new page needs no registration.
_MODULES = [importlib.import_module(f"{__name__}.{it.name}") for it in pkgutil.iter_modules(__path__)]
ROUTERS = [module.router for module in _MODULES if hasattr(module, "router")]
