"""The executor that a `cluster` argument stands for."""

import functools
import importlib.util

from chidu.core.errors import ChiduError
from chidu.core.extras import missing_extra
from chidu.runner.executor import Executor, in_this_process


def choose_executor(cluster: str | None, concurrency: int) -> Executor:
    """An empty address means no cluster, so that a flag can override chidu.toml."""
    if cluster is None or cluster == "":
        return in_this_process
    if not isinstance(cluster, str):
        raise ChiduError(f"cluster is a scheduler's address, as in tcp://HOST:8786, not a {type(cluster).__name__}.")
    if not importlib.util.find_spec("distributed"):
        raise ChiduError(missing_extra("--cluster", "dask"))
    from chidu.cluster.executor import on_cluster

    return functools.partial(on_cluster, cluster.strip(), concurrency)
