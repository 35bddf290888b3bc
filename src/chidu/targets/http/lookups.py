"""Get what a platform keeps at its other routes, with the target's own key."""

import asyncio
import re
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from chidu.targets.http.endpoint import TargetEndpoint
from chidu.utils.http import json_session


class Lookups:
    """Keeps what it has got for the rest of the run, since many questions retrieve the same chunks."""

    def __init__(self, endpoint: TargetEndpoint, own_route: re.Pattern[str] | None, timeout: float) -> None:
        self._endpoint, self._timeout = endpoint, timeout
        self._address = urlsplit(endpoint.url)
        self._own_route = own_route.search(self._address.path) if own_route else None
        self._known: dict[str, Any] = {}

    async def get(self, route: str) -> Any:
        """The JSON at a route beside the target's, or None if it cannot be had.

        A URL that does not end in the platform's route gives no clue to the others, so nothing is sent.
        """
        if self._own_route and route not in self._known:
            path, _, query = route.partition("?")
            url = self._address._replace(
                path=self._address.path[: self._own_route.start()] + path,
                query="&".join(filter(None, (self._address.query, query))),
            ).geturl()
            try:
                async with (
                    asyncio.timeout(self._timeout),
                    json_session(url, self._endpoint.headers, trust=self._endpoint.trust) as session,
                    session.get(url, allow_redirects=False) as reply,  # The headers may hold a key.
                ):
                    if reply.status == 200:
                        self._known[route] = await reply.json()
            except (aiohttp.ClientError, TimeoutError, ValueError):
                return None
        return self._known.get(route)
