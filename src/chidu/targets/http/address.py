"""A target's URL, as it was written: its variables are not yet read."""

from collections.abc import Callable
from typing import NamedTuple, Self
from urllib.parse import quote, urlsplit

from chidu.core.errors import ChiduError
from chidu.core.http import has_credentials, is_http_url
from chidu.core.secrets import VARIABLE


class Address(NamedTuple):
    origin: str
    path: str
    query: str

    @classmethod
    def of(cls, url: str) -> Self:
        _check(VARIABLE.sub("1", url))
        parts = urlsplit(url.strip())
        return cls(f"{parts.scheme}://{parts.netloc}", parts.path, parts.query)

    @property
    def name(self) -> str:
        """Without the query, so it is safe to show and to store."""
        return self.origin + self.path

    def leading_to(self, route: str) -> Self:
        """A bare host, or a path that stops partway along the route, is completed."""
        path, steps = self.path.rstrip("/"), route.split("/")
        for count in range(len(steps) - 1, 0, -1):
            start = "/".join(steps[:count])
            if path.endswith(start) if start else not path:
                return self._replace(path=path + route.removeprefix(start))
        return self

    def url(self, expand: Callable[[str], str]) -> str:
        query = VARIABLE.sub(lambda found: quote(expand(found[0]), safe=""), self.query)
        _check(url := expand(self.name) + (f"?{query}" if query else ""))
        return url


def _check(url: str) -> None:
    """No message repeats the URL, which may hold a key."""
    if not is_http_url(url):
        raise ChiduError("The target's URL must look like http://HOST:PORT/PATH or https://HOST/PATH.")
    if has_credentials(url):
        raise ChiduError("The target's URL cannot hold a password. Pass it in --target-header Authorization=...")
