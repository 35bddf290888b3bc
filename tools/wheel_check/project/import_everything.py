"""No module of the base package may need a library that only an extra, or a developer's environment, has."""

import importlib
from pathlib import Path

import chidu

OF_EXTRAS = ("chidu.cluster", "chidu.generate.documents", "chidu.server", "chidu.testing", "chidu.store.postgres")
RUN_ON_IMPORT = ("chidu.__main__", "chidu.store.migrations.env")

home = Path(chidu.__file__).parent
for file in sorted(home.rglob("*.py")):
    name = ".".join(file.relative_to(home.parent).with_suffix("").parts).removesuffix(".__init__")
    if not name.startswith(OF_EXTRAS + RUN_ON_IMPORT) and "langchain" not in name:
        importlib.import_module(name)
