"""The background worker that prunes old traces."""

import asyncio
import math
import time

from chidu.errors import StoreError
from chidu.store import Store
from chidu.tracing.exporter import log

_PRUNE_SECONDS, _PURGE_SECONDS = 3600, 86_400


async def keep_pruning(store: Store, days: float) -> None:
    """Writers wait while the files are cleared of what was pruned, so that is done only once a day."""
    pruned, purged_at = 0, -math.inf
    while True:
        try:
            pruned += await asyncio.to_thread(store.eraser.prune, time.time() - days * 86_400)
            if pruned and time.monotonic() - purged_at > _PURGE_SECONDS:
                await asyncio.to_thread(store.eraser.purge)
                pruned, purged_at = 0, time.monotonic()
        except StoreError as error:
            log.warning("chidu could not prune old traces: %s", error)
        await asyncio.sleep(_PRUNE_SECONDS)
