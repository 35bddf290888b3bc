"""Standard test suites. Subclass one and name your component, and pytest checks that it behaves as required."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chidu.testing.apps import AppTests
    from chidu.testing.base import BaseStandardTests
    from chidu.testing.chat.integration import ChatModelIntegrationTests
    from chidu.testing.chat.unit import ChatModelUnitTests
    from chidu.testing.embeddings import EmbeddingsTests
    from chidu.testing.judges import JudgeTests
    from chidu.testing.metrics import MetricTests
    from chidu.testing.plugin.run import assert_metrics
    from chidu.testing.retrievers import RetrieverTests
    from chidu.testing.tools import ToolTests

__all__ = [
    "AppTests",
    "BaseStandardTests",
    "ChatModelIntegrationTests",
    "ChatModelUnitTests",
    "EmbeddingsTests",
    "JudgeTests",
    "MetricTests",
    "RetrieverTests",
    "ToolTests",
    "assert_metrics",
]

# Each is imported on first use: pytest loads this package for the plugin in every project.
_HOMES = {
    "AppTests": "apps",
    "BaseStandardTests": "base",
    "ChatModelIntegrationTests": "chat.integration",
    "ChatModelUnitTests": "chat.unit",
    "EmbeddingsTests": "embeddings",
    "JudgeTests": "judges",
    "MetricTests": "metrics",
    "RetrieverTests": "retrievers",
    "ToolTests": "tools",
    "assert_metrics": "plugin.run",
}
_EXTRAS = {"pytest": "testing", "langchain_core": "langchain"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'chidu.testing' has no attribute {name!r}")
        try:
            return getattr(importlib.import_module(f"chidu.testing.{_HOMES[name]}"), name)
        except ModuleNotFoundError as error:
            if not (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
                raise
            from chidu.errors import missing_extra

            raise ImportError(missing_extra(name, extra).en) from None


def __dir__() -> list[str]:
    return __all__
