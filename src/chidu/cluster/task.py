"""The one function that dask is given."""

import pickle

from chidu.errors import ChiduError


def perform(call: bytes) -> bytes:
    """Bytes in and out: the scheduler imports nothing to read them, and dask takes no user's text for a task's key."""
    try:
        outcome = pickle.loads(call)()
    except ChiduError as error:  # If it were raised, the worker would log the call's arguments.
        outcome = error
    return pickle.dumps(outcome)
