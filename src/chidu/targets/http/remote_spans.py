"""Wait for the spans that an app sends to a server on the run's store."""

import asyncio
import time
from collections.abc import Callable

from chidu.adapters.traces import TraceTree
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.trace import Span
from chidu.models.trial import Output

FindSpans = Callable[[str], list[Span]]
"""From a trace's id to what is stored of it."""

_POLL_SECONDS = 0.2


class RemoteSpans:
    """Polls the store for the spans that the app sent during one trial."""

    def __init__(self, find: FindSpans, traceparent: str | None, seconds: float) -> None:
        if traceparent is None:
            raise ChiduError(
                Phrase(
                    "The app's spans cannot be waited for while OTEL_SDK_DISABLED is set.",
                    "设置了 OTEL_SDK_DISABLED，无法等待应用上报的步骤。",
                )
            )
        _, self._trace_id, root_id, _ = traceparent.split("-")
        self._find, self._seconds, self._read = find, seconds, {root_id}

    async def completed(self, output: Output) -> Output:
        """Wait for this turn's spans, and fill in from them what the reply left out.

        A parent span ends last, and so arrives last.
        """
        deadline, earlier = time.monotonic() + self._seconds, set[str]()
        while True:
            new = [it for it in await asyncio.to_thread(self._find, self._trace_id) if it.id not in self._read]
            ids, is_late = {span.id for span in new}, time.monotonic() >= deadline
            is_whole = new and all(span.parent_id in ids or span.parent_id in self._read for span in new)
            if is_whole and (ids == earlier or is_late):
                self._read |= ids
                return TraceTree(new).completed(output)
            if is_late:  # Scoring without them would blame the app for chunks and calls that it may have had.
                raise ChiduError(
                    Phrase(
                        f"{'Not all' if new else 'None'} of the app's spans came within {self._seconds:g} s. "
                        "It must take its parent from the traceparent header, "
                        "and export to a `chidu serve` on this store.",
                        f"{self._seconds:g} 秒内{'没有收齐' if new else '没有收到'}应用上报的步骤。"
                        "应用须从 traceparent 请求头取得父步骤，并上报给使用同一个库的 `chidu serve`。",
                    )
                )
            earlier = ids
            await asyncio.sleep(_POLL_SECONDS)
