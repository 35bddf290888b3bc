"""A target's settings with the environment read, and the secrets that came with it."""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from chidu.core.encoding import storable
from chidu.core.http import check_headers, system_trust
from chidu.core.record import digest
from chidu.core.secrets import SOUNDS_SECRET, VARIABLE, hidden, remember_secrets, with_variables, without_secrets
from chidu.targets.http.errors import KEY_VARIABLE
from chidu.targets.http.expressions import PARTS
from chidu.targets.http.secrecy import is_secret_name, random_tokens
from chidu.targets.http.settings import HttpTarget
from chidu.targets.http.template import PLACEHOLDER, texts_in

_SHORT_SECRET_NAMES = ("code", "sig", "pwd")


class Endpoint:
    def __init__(self, settings: HttpTarget) -> None:
        written = [settings.url, *settings.written_headers.values(), *texts_in(settings.request)]
        names = (found[0] for text in written for found in VARIABLE.finditer(text))
        self._variables = {name: with_variables(name, "The target").strip() for name in names}
        given = settings.api_key and settings.api_key.get_secret_value()
        key = (given or os.environ.get(KEY_VARIABLE, "")).strip()
        headers = {name: self.expand(value).strip() for name, value in settings.written_headers.items()}
        check_headers("target", key, headers)
        self.url = settings.address.url(self.expand)
        self.trust = system_trust() if self.url.startswith("https") else None
        self.headers = {**({"authorization": f"Bearer {key}"} if key else {}), **headers}

        sent = [*headers.values(), *(it for _, it in parse_qsl(urlsplit(self.url).query)), *self._variables.values()]
        # Hiding every value would rewrite answers that happen to have one, as with ?topic=warranty.
        tokens = [token for value in sent for token in random_tokens(value)]
        self._secrets = _with_bare_keys([key, *tokens, *self._named_as_secrets(settings)])
        self._sent = _with_bare_keys(sent)
        remember_secrets(self._secrets)

    def _named_as_secrets(self, settings: HttpTarget) -> Iterator[str]:
        yield from (value for name, value in self._variables.items() if is_secret_name(name))
        written = [*settings.written_headers.items(), *parse_qsl(settings.address.query), *_fields(settings.request)]
        for name, text in written:
            if is_secret_name(name) and not PLACEHOLDER.search(text):
                yield self.expand(text).strip()
                yield from (self._variables[found[0]] for found in VARIABLE.finditer(text))

    def expand(self, text: str) -> str:
        return VARIABLE.sub(lambda found: self._variables[found[0]], text)

    def cleaned(self, value: Any, *, mend: bool = False) -> Any:
        """Without the secrets that the app echoed. `mend` is for whole texts: a piece may end in half an emoji."""
        if isinstance(value, str):
            return hidden(storable(value) if mend else value, self._secrets)
        if isinstance(value, list | tuple):
            return [self.cleaned(item, mend=mend) for item in value]
        if isinstance(value, dict):
            return {self.cleaned(key, mend=mend): self.cleaned(item, mend=mend) for key, item in value.items()}
        return value

    def cleaned_error(self, text: str) -> str:
        return hidden(without_secrets(storable(text)), self._sent)


def fingerprint(settings: HttpTarget) -> str:
    """Of all that shapes an answer. Keys stay out, so a run can resume with a new one."""
    sent = [*settings.written_headers.items(), *parse_qsl(settings.address.query)]
    return digest(
        settings.preset,
        settings.request,
        {part: text for part in PARTS if (text := getattr(settings, part))},
        sorted((name.lower(), value) for name, value in sent if not _may_be_a_key(name)),
        settings.streams,
        bool(settings.wait_for_spans),
    )


def _may_be_a_key(name: str) -> bool:
    return bool(SOUNDS_SECRET.search(name)) or name.lower() in _SHORT_SECRET_NAMES


def _fields(request: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text at any depth, with the name that is nearest to it."""
    if isinstance(request, str):
        yield name, request
    elif isinstance(request, dict | list):
        for key, item in request.items() if isinstance(request, dict) else ((name, it) for it in request):
            yield from _fields(item, key)


def _with_bare_keys(values: list[str]) -> frozenset[str]:
    """The key of "Bearer KEY" may be echoed alone."""
    return frozenset([*values, *(words[1] for value in values if len(words := value.split()) == 2)])
