"""The judge that sends each request to an LLM, and asks again until the reply is usable."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from chidu.errors import ChiduError, JudgeError
from chidu.i18n import Language, Phrase
from chidu.judges.base import Budget, Judge
from chidu.judges.llm import simulating, transports
from chidu.judges.llm.client import LLMClient
from chidu.judges.llm.messages import Prompt, Tokens, Transport
from chidu.judges.llm.prompting import SCHEMAS, Prompts, language_of_request
from chidu.judges.llm.replies import DoubtfulReplyError, UnusableReplyError, read_reply
from chidu.judges.llm.settings import USUAL_KEYS, KeySource, LLMJudge, endpoint_of
from chidu.judges.llm.transports import HttpTransport
from chidu.judges.llm.truncation import TruncationCheck
from chidu.judges.llm.usage import CostTracker
from chidu.models.base import digest
from chidu.models.run import JudgeIdentity, Spend
from chidu.models.verdict import (
    REPLY_TYPES,
    VERDICT_TYPES,
    JudgeRequest,
    SimulationRequest,
    Verdict,
)
from chidu.utils.secrets import SOUNDS_SECRET

T = TypeVar("T")

_MOST_ASKINGS = 6
_STRUCTURED_ASKINGS = 4
"""After that, plain text: JSON mode is itself what makes some models answer with nothing but spaces."""
_LEAST_MAX_TOKENS, _MOST_MAX_TOKENS = 512, 32_768
_FAILURES_THAT_STOP = 100
_LONGEST_RAW = 20_000
_ASK_AGAIN = Phrase(
    "Your last reply could not be used ({problem}). Reply again, with one JSON object in the form given.",
    "你上一次的输出无法使用（{problem}）。请按给定格式重新输出一个 JSON 对象。",
)
_NUMBERED = Phrase("This is try {number}.", "这是第 {number} 次尝试。")
"""At temperature 0, the same request would only get the same reply."""
_CHECK_THE_KEY = Phrase("Check the model's key.", "请检查该模型的密钥。")
_NEEDS_PRICES = Phrase(
    "--budget is money, so it needs --input-price, --output-price and --currency.",
    "--budget 是金额，需要同时给出 --input-price、--output-price 和 --currency。",
)
_KEEPS_REPLYING_BADLY = Phrase(
    "failed {count} requests in a row. {failure} Try `chidu judge check`.",
    "连续 {count} 次请求没有得到可用的回复。{failure} 请试试 `chidu judge check`。",
)
_NOT_AT_ZERO = Phrase(
    "The judge's model refuses temperature 0, so a verdict may differ when it is asked afresh.",
    "评判模型不接受 temperature 0，重新评判时结论可能不同。",
)


class ChatJudge(Judge):
    """The judge that an `LLMJudge` describes. Each run has its own, which holds that run's costs and limits."""

    is_remote = True
    version = "2"
    """Raise it when the same reply would be read as another verdict. Prompts are fingerprinted by themselves."""

    def __init__(self, settings: LLMJudge, keys: KeySource = USUAL_KEYS) -> None:
        self.settings, self._prompts = settings, Prompts(settings.prompts)
        self.endpoint: str | None = None
        self._transport: Transport
        if isinstance(settings.model, str):
            at = endpoint_of(settings, *keys)
            self.name, self.endpoint = settings.model.strip(), at.base_url
            self._model: object = [at.model, {**at.dialect.extras, **settings.extra_body}]
            # A header may pick the model behind a gateway, but a new key is no new judge.
            routing = {
                name.lower(): it for name, it in {**at.headers, **at.query}.items() if not SOUNDS_SECRET.search(name)
            }
            self._route: object = [at.base_url, routing]
            self._transport, advice = HttpTransport(at, settings.extra_body), at.key_advice
            is_ollama = at.provider == "ollama" or ":11434" in at.base_url
        else:
            self.name = transports.chat_model_name(settings.model)
            self._model, self._route = transports.chat_model_settings(settings.model), None
            self._transport, advice = transports.LangChainTransport(settings.model), _CHECK_THE_KEY
            is_ollama = "ollama" in type(settings.model).__name__.lower()
        place = Phrase(f"{self.name} at {url}", f"{self.name}（{url}）") if (url := self.endpoint) else self.name
        self.client = LLMClient(self._transport, settings, place, advice)
        self._truncation = TruncationCheck(self.client, is_ollama)
        self._least_max_tokens, self._failures_in_a_row = _LEAST_MAX_TOKENS, 0

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.version, self._model, self._wording)

    @property
    def identity(self) -> JudgeIdentity:
        return JudgeIdentity(name=self.name, fingerprint=self.fingerprint, endpoint=self.endpoint)

    def supports(self, kind: str) -> bool:
        return kind in REPLY_TYPES

    def cache_scope(self, kind: str) -> str:
        """Digest all that shapes a reply of this kind, so that editing one prompt keeps the others' verdicts cached."""
        return self._scopes[kind]

    @property
    def spend(self) -> Spend:
        spend, warm = self.client.costs.spend, not self.client.dialect.temperature
        return spend.model_copy(update={"notes": spend.notes + (_NOT_AT_ZERO,) * warm})

    def with_budget(self, budget: Budget) -> "ChatJudge":
        """Apply a budget to each HTTP request, since retries and repeated questions cost money too."""
        if not self.settings.currency:
            raise ChiduError(_NEEDS_PRICES)
        self.client.set_budget(budget)
        return self

    def estimate(self, request: JudgeRequest, preamble: str = "") -> Spend:
        prompt, costs = self._prompt(request, preamble), CostTracker(self.settings)
        costs.record(Tokens(prompt.tokens, prompt.expected_tokens), estimated=True)
        return costs.spend

    def diagnostics(self) -> dict[str, object]:
        dialect = self.client.dialect
        return {
            "structured_output": {"schema": "json_schema", "json": "json_object", "text": None}[dialect.mode],
            "temperature_0": dialect.temperature,
            "reply_limit": dialect.max_tokens_field,
            "system_message": dialect.system_role,
            "without_streaming": not dialect.stream,
            "extra_fields": dict(dialect.extras),
        }

    async def open(self) -> None:
        await self._transport.open()

    async def close(self) -> None:
        await self._transport.close()

    @cached_property
    def _wording(self) -> dict[str, str]:
        return {kind: digest(self._prompts.texts_for(kind), SCHEMAS.get(kind)) for kind in VERDICT_TYPES}

    @cached_property
    def _scopes(self) -> dict[str, str]:
        wordings = self._wording | {SimulationRequest.kind: simulating.WORDING}
        return {kind: digest(self.version, self._model, self._route, wording) for kind, wording in wordings.items()}

    def _prompt(self, request: JudgeRequest, preamble: str) -> Prompt:
        if isinstance(request, SimulationRequest):
            return simulating.prompt_for(request)
        return self._prompts.of(request, preamble)

    async def ask(self, request: JudgeRequest, preamble: str = "") -> Verdict:
        """`preamble` goes before the case in the prompt."""

        def read(text: str, challenged: bool) -> Verdict:
            if isinstance(request, SimulationRequest):
                return simulating.read_move(text, request)
            return read_reply(text, request, challenged=challenged)

        return await self.complete(self._prompt(request, preamble), read, language_of_request(request))

    async def complete(self, first: Prompt, read: Callable[[str, bool], T], language: Language) -> T:
        """Ask until `read` raises no `UnusableReplyError`. `read` is told whether a doubtful reply was challenged."""
        prompt = first
        max_tokens, challenged = min(max(self._least_max_tokens, 3 * prompt.expected_tokens), _MOST_MAX_TOKENS), False
        for asking in range(min(self.settings.attempts, _MOST_ASKINGS)):
            reply = await self.client.reply_to(prompt, max_tokens, plain=asking >= _STRUCTURED_ASKINGS)
            text = self.client.retrier.redacted(reply.text)
            if reply.finish_reason == "content_filter":
                raise JudgeError("moderated", "The provider's moderation blocked the reply for this case.")
            await self._truncation.require_whole(prompt, reply, max_tokens)
            if reply.finish_reason == "length":
                failure = JudgeError("truncated", f"The reply was truncated, with room for {max_tokens} tokens.", text)
                if max_tokens == _MOST_MAX_TOKENS:
                    break
                max_tokens = min(4 * max_tokens, _MOST_MAX_TOKENS)
                if "{" not in text or text.lstrip().startswith("<think"):  # It thinks first, and will every time.
                    self._least_max_tokens = max(self._least_max_tokens, max_tokens)
                continue
            try:
                verdict = read(text, challenged)
            except UnusableReplyError as problem:
                challenged |= isinstance(problem, DoubtfulReplyError)
                said = text or self.client.retrier.redacted(str(reply.refusal or ""))
                failure = JudgeError("bad_reply", f"No usable reply in {asking + 1} request(s): {problem}.", said)
                note = _ASK_AGAIN.say(language, problem=problem)
                prompt = replace(first, user=f"{first.user}\n\n{note} {_NUMBERED.say(language, number=asking + 2)}")
            else:
                self._failures_in_a_row = 0
                return verdict
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_THAT_STOP:
            self.client.retrier.stop(_KEEPS_REPLYING_BADLY.fill(count=_FAILURES_THAT_STOP, failure=failure))
        raise JudgeError(failure.kind, str(failure), (failure.raw or "")[:_LONGEST_RAW])
