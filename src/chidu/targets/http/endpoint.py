"""A target's settings with the environment read, and the secrets that came with it."""

import json
import os
import re
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, urlsplit

from chidu.core.http import check_headers, system_trust
from chidu.core.record import digest, storable
from chidu.core.secrets import VARIABLE, hidden, remember_secrets, with_variables, without_secrets
from chidu.judges.llm.providers import SECRET_NAME
from chidu.targets.http.errors import KEY_VARIABLE
from chidu.targets.http.expressions import PARTS
from chidu.targets.http.settings import HttpTarget
from chidu.targets.http.template import texts_in

_SHORT_SECRET_NAMES = ("code", "sig", "pwd")
_LIKE_A_KEY = re.compile(r"(?!text/|application/)\S{16,}")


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

        sent = [*headers.items(), *parse_qsl(urlsplit(self.url).query)]
        # Hiding every value would rewrite answers that happen to have one, as with ?topic=warranty.
        keys = [value for name, value in sent if _is_secret(name) or _LIKE_A_KEY.fullmatch(value)]
        keys += [it for name, it in _fields(settings.request) if _is_secret(name) and not it.startswith("{{")]
        self._secrets = _spellings([key, *keys, *self._variables.values()])
        self._sent = _spellings([value for _, value in sent])
        remember_secrets(self._secrets)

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
        sorted((name.lower(), value) for name, value in sent if not _is_secret(name)),
        settings.streams,
        bool(settings.wait_for_spans),
    )


def _is_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name)) or name.lower() in _SHORT_SECRET_NAMES


def _fields(request: Any) -> list[tuple[str, str]]:
    """Those at the top whose text could be a key."""
    items = request.items() if isinstance(request, dict) else ()
    return [(name, it) for name, it in items if isinstance(it, str) and _LIKE_A_KEY.fullmatch(it)]


def _spellings(values: list[str]) -> frozenset[str]:
    words = [value.split()[-1] for value in values if value.strip()]  # As in "Bearer KEY".
    return frozenset(
        spelling
        for it in (*values, *words)
        for spelling in (it, quote(it), quote(it, safe=""), quote_plus(it), json.dumps(it)[1:-1])
    )
