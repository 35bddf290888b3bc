"""The SQL store: datasets, experiments and their rows."""

from chidu.store.store import Store

__all__ = ["Store"]
