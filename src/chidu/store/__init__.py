"""The SQL store: datasets, experiments and their rows."""

from chidu.store.store import Store, open_store

__all__ = ["Store", "open_store"]
