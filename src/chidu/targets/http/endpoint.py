"""Resolve a target's environment variables and secrets, and check that its request can carry the cases."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.case import Case
from chidu.targets.conversation import Turn
from chidu.targets.http.events import KEY_VARIABLE
from chidu.targets.http.presets.base import PresetInput
from chidu.targets.http.settings import (
    CARRY_HISTORY,
    METADATA,
    PARAMS,
    PARTS,
    PLACEHOLDER,
    HttpTarget,
    placeholders_in,
    texts_in,
)
from chidu.targets.params import check_taken
from chidu.utils.http import check_headers, system_trust
from chidu.utils.secrets import SOUNDS_SECRET, VARIABLE, hidden, remember_secrets, with_variables, without_secrets
from chidu.utils.system import storable

_SHORT_NAMES = re.compile(r"(?<![a-z])(?:sig|pwd|pass(?:wd|phrase)?|jwt|bearer)(?![a-z])", re.IGNORECASE)
_ONLY_SOUNDS_SECRET = re.compile(
    r"author(?!i[sz])|keyword|tokeni[sz]|(?:sort|group|partition|routing|cache|input|output)[-_]?key", re.IGNORECASE
)
_SHORTEST_TOKEN = 16
_PLAINLY_A_TOKEN = re.compile(
    r"(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{16}|[\da-f]{8}(?:-[\da-f]{4}){3}-|[b-df-hj-np-tv-xz]{8}|://[^/@:]*:[^/@]+@",
    re.IGNORECASE,
)
_UNBROKEN = re.compile(r"[A-Za-z0-9+]{12,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_FEWEST_PIECES, _LETTERS_IN_A_WORD = 5, 3.5

_SHORT_SECRET_NAMES = ("code", "sig", "pwd")

_NO_VALUE = Phrase(
    "The request uses the parameter {name}, which has no value. Pass --param {name}=VALUE.",
    "请求用到了参数 {name}，但它没有值。请加上 --param {name}=值。",
)
_GIVE_IT_A_PLACE = Phrase(
    'Give it a place in --target-request, as "{{params.NAME}}".',
    '请在 --target-request 中用 "{{params.名称}}" 为它留出位置。',
)
_OURS = Phrase(
    "chidu fills in the request's {name} itself, so it cannot be a parameter.",
    "请求中的 {name} 由 chidu 填写，不能作为参数。",
)


def is_secret_name(name: str) -> bool:
    return bool(SOUNDS_SECRET.search(_ONLY_SOUNDS_SECRET.sub(" ", name)) or _SHORT_NAMES.search(name))


def random_tokens(text: str) -> list[str]:
    return [word for word in text.split() if len(word) >= _SHORTEST_TOKEN and _is_random(word)]


def _is_random(word: str) -> bool:
    """Whether a word looks like a random token.

    A name is made of words and numbers. A token changes between digits and letters, or in case, far more often.
    """
    return bool(_PLAINLY_A_TOKEN.search(word)) or any(
        len(_PIECE.findall(run)) >= max(_FEWEST_PIECES, len(run) / _LETTERS_IN_A_WORD)
        for run in _UNBROKEN.findall(word)
    )


class TargetEndpoint:
    """A target's URL and headers with their variables expanded, and the secrets to hide in its replies."""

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
        """Hide the secrets that the app echoed.

        `mend` also replaces broken surrogate pairs. It is for whole texts, since a streamed piece may end in half an
        emoji.
        """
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
    """Hash every setting that affects an answer. Keys stay out, so a run can resume with a new one."""
    sent = [*settings.written_headers.items(), *parse_qsl(settings.address.query)]
    return digest(
        settings.preset,
        settings.request,
        {part: text for part in PARTS if (text := getattr(settings, part))},
        sorted((name.lower(), value) for name, value in sent if not _may_be_a_key(name)),
        settings.streams,
        bool(settings.wait_for_spans),
        *filter(None, [settings.variables]),  # Left out when unset, so that stored runs still resume.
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
    """Add the KEY of each "Bearer KEY", since it may be echoed alone."""
    return frozenset([*values, *(words[1] for value in values if len(words := value.split()) == 2)])


def params_for_the_preset(settings: HttpTarget, params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that the request has no placeholder for. Raises for one that has no place at all."""
    placed = sorted(it.removeprefix(PARAMS) for it in placeholders_in(settings.request) if it.startswith(PARAMS))
    if missing := next((it for it in placed if it not in params), None):
        raise ChiduError(_NO_VALUE.fill(name=missing))
    rest, kind = {name: it for name, it in params.items() if name not in placed}, settings.format
    if not kind.name and settings.request is not None:
        check_taken(settings.address.name, rest, placed, _GIVE_IT_A_PLACE)
    if kind.params_field:
        given = settings.request.get(kind.params_field) if isinstance(settings.request, dict) else None
        asking = [name for name, it in given.items() if placeholders_in(it)] if isinstance(given, dict) else []
        taken = [*asking, settings.input]
    else:
        turn = Turn(Case(id="1", question="?", script=("?",)))
        taken = [*kind(PresetInput(turn, True, None, frozenset(), {}, {})).own_fields(), *kind.history_fields]
    if name := next((it for it in rest if it in taken), None):
        raise ChiduError(_OURS.fill(name=name))
    return rest


class CaseValidator:
    """Rejects cases whose history, turns or metadata do not fit the request."""

    def __init__(self, settings: HttpTarget) -> None:
        self._used = placeholders_in(settings.request)
        preset, own = settings.format, settings.request
        by_itself = (
            preset.history_fields and preset.history_fields.isdisjoint(own or ()) if preset.name else own is None
        )
        self._takes_history = bool(by_itself or self._used & CARRY_HISTORY)
        self._follows_conversations = (
            self._takes_history or preset.keeps_conversations or "conversation_id" in self._used
        )

    def check_case(self, case: Case) -> None:
        if case.history and not self._takes_history:
            raise ChiduError(
                Phrase(
                    f"The case {case.id!r} has a recorded history, which this target's request has no place for. "
                    'Write the questions as `turns` for the app to answer, or give the request "{{history}}".',
                    f"用例 {case.id!r} 带有对话历史，但应用的请求中没有放它的位置。"
                    '请把各轮问题写在 `turns` 列，由应用逐轮回答，或在请求中加上 "{{history}}"。',
                )
            )
        if case.is_a_conversation and not self._follows_conversations:
            raise ChiduError(
                Phrase(
                    f"The case {case.id!r} has several turns, but the request sends one question alone. "
                    'Give it "{{history}}", "{{messages}}" or "{{conversation_id}}".',
                    f"用例 {case.id!r} 有多轮对话，但请求只发送单个问题。"
                    '请在请求中加上 "{{history}}"、"{{messages}}" 或 "{{conversation_id}}"。',
                )
            )

    def check(self, cases: Iterable[Case]) -> None:
        columns: set[str] = set()
        for case in cases:
            self.check_case(case)
            columns.update(case.metadata)
        wanted = {name.removeprefix(METADATA) for name in self._used if name.startswith(METADATA)}
        if missing := wanted - columns:
            raise ChiduError(
                Phrase(
                    f"The request asks for {{{{{METADATA}{min(missing)}}}}}, which no case has. "
                    f"Their metadata is: {', '.join(sorted(columns)) or 'none'}.",
                    f"请求用到了 {{{{{METADATA}{min(missing)}}}}}，但所有用例都没有这一项。"
                    f"现有的元数据：{', '.join(sorted(columns)) or '无'}。",
                )
            )
