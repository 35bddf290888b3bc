"""The SQL store: datasets, runs and their rows."""

from chidu.store.store import Store, open_store

__all__ = ["Store", "open_store"]
