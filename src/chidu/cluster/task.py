"""The one function that dask is given."""

import pickle

from chidu.errors import ChiduError


def perform(call: bytes) -> bytes:
    """Run a pickled call and return its pickled result.

    With bytes in and out, the scheduler imports nothing to read them, and dask puts no user's text in a task's key.
    """
    try:
        outcome = pickle.loads(call)()
    except ChiduError as error:  # If it were raised, the worker would log the call's arguments.
        outcome = error
    return pickle.dumps(outcome)
