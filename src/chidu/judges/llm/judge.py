"""The judge that puts each inquiry to an LLM, and asks again until the reply can be trusted."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar, cast

from chidu.core.errors import ChiduError, JudgeError
from chidu.core.findings import (
    FINDINGS,
    Coverage,
    CoverageInquiry,
    Grading,
    GradingInquiry,
    Grounding,
    GroundingInquiry,
    Inquiry,
    PreferenceInquiry,
    Questions,
    QuestionsInquiry,
    RubricInquiry,
    Ruling,
)
from chidu.core.language import Language, Phrase
from chidu.core.record import Record, digest
from chidu.core.secrets import SOUNDS_SECRET
from chidu.core.spend import Spend
from chidu.judges.llm import langchain_channel
from chidu.judges.llm.caller import Caller
from chidu.judges.llm.exchange import Channel, Prompt, Reply, Tokens
from chidu.judges.llm.http_channel import HttpChannel
from chidu.judges.llm.prompting import Prompts, language_of_inquiry
from chidu.judges.llm.providers import endpoint_of
from chidu.judges.llm.replies import DoubtfulReplyError, UnusableReplyError, read_reply
from chidu.judges.llm.schemas import SCHEMAS
from chidu.judges.llm.settings import LLMJudge

T = TypeVar("T")

_MOST_ASKINGS = 6
_STRUCTURED_ASKINGS = 4
"""After that, plain text: JSON mode is itself what makes some models answer with nothing but spaces."""
_LEAST_ROOM, _MOST_ROOM = 512, 32_768
_FAILURES_THAT_STOP = 100
_LONGEST_RAW = 20_000
_ASK_AGAIN = Phrase(
    "Your last reply could not be used ({problem}). Reply again, with one JSON object in the form given.",
    "你上一次的输出无法使用（{problem}）。请按给定格式重新输出一个 JSON 对象。",
)
_NOT_AT_ZERO = Phrase(
    "The judge's model refuses temperature 0, so a verdict may differ when it is asked afresh.",
    "评判模型不接受 temperature 0，重新评判时结论可能不同。",
)


class PromptedJudge:
    """One run's use of an `LLMJudge`: what it has spent and learned is that run's own."""

    def __init__(self, settings: LLMJudge) -> None:
        self.settings, self._prompts = settings, Prompts(settings.prompts)
        self.endpoint: str | None = None
        self._channel: Channel
        if isinstance(settings.model, str):
            at = endpoint_of(settings)
            self.name, self.endpoint = settings.model.strip(), at.base_url
            self._model: object = [at.model, {**at.dialect.extras, **settings.extra_body}]
            # A header may pick the model behind a gateway, but a new key is no new judge.
            routing = {
                name.lower(): it for name, it in {**at.headers, **at.query}.items() if not SOUNDS_SECRET.search(name)
            }
            self._route: object = [at.base_url, routing]
            self._channel, advice = HttpChannel(at, settings.extra_body), at.key_advice
            self._cuts_prompts = at.provider == "ollama" or ":11434" in at.base_url
        else:
            self.name = langchain_channel.name_of(settings.model)
            self._model, self._route = langchain_channel.settings_of(settings.model), None
            self._channel, advice = langchain_channel.LangChainChannel(settings.model), "Check the model's key."
            self._cuts_prompts = "ollama" in type(settings.model).__name__.lower()
        place = self.name + (f" at {self.endpoint}" if self.endpoint else "")
        self.caller = Caller(self._channel, settings, place, advice)
        self._least_room, self._failures_in_a_row = _LEAST_ROOM, 0

    @cached_property
    def fingerprint(self) -> str:
        return digest(self._model, self._wording)

    def cache_scope(self, kind: str) -> str:
        """All that shapes a reply of this kind, so that editing one prompt leaves the others' verdicts standing."""
        return self._scopes[kind]

    @property
    def spend(self) -> Spend:
        warm = not self.caller.dialect.temperature
        return self.caller.meter.spend.model_copy(update={"notes": (_NOT_AT_ZERO,) * warm})

    def limit(self, budget: float, spent_before: Spend) -> None:
        if not self.settings.currency:
            raise ChiduError("--budget is money, so it needs --input-price, --output-price and --currency.")
        self.caller.meter.limit(budget, spent_before)

    def pretend(self, inquiry: Inquiry) -> None:
        """Count what the inquiry should cost, and send nothing."""
        prompt = self._prompts.of(inquiry)
        self.caller.meter.record(Tokens(prompt.tokens, prompt.expected_tokens), estimated=True)

    async def open(self) -> None:
        await self._channel.open()

    async def close(self) -> None:
        await self._channel.close()

    async def grounding(self, inquiry: GroundingInquiry) -> Grounding:
        return cast(Grounding, await self._find(inquiry))

    async def coverage(self, inquiry: CoverageInquiry) -> Coverage:
        return cast(Coverage, await self._find(inquiry))

    async def grading(self, inquiry: GradingInquiry) -> Grading:
        return cast(Grading, await self._find(inquiry))

    async def rubric(self, inquiry: RubricInquiry) -> Ruling:
        return cast(Ruling, await self._find(inquiry))

    async def preference(self, inquiry: PreferenceInquiry) -> Ruling:
        return cast(Ruling, await self._find(inquiry))

    async def questions(self, inquiry: QuestionsInquiry) -> Questions:
        return cast(Questions, await self._find(inquiry))

    @cached_property
    def _wording(self) -> dict[str, str]:
        return {kind: digest(self._prompts.texts_for(kind), SCHEMAS.get(kind)) for kind in FINDINGS}

    @cached_property
    def _scopes(self) -> dict[str, str]:
        return {kind: digest(self._model, self._route, wording) for kind, wording in self._wording.items()}

    async def _find(self, inquiry: Inquiry) -> Record:
        def read(text: str, challenged: bool) -> Record:
            return read_reply(text, inquiry, challenged=challenged)

        return await self.ask(self._prompts.of(inquiry), read, language_of_inquiry(inquiry))

    async def ask(self, first: Prompt, read: Callable[[str, bool], T], language: Language) -> T:
        """Asks until `read` raises no `UnusableReplyError`. It is told whether a doubtful reply was challenged."""
        prompt = first
        room, challenged = min(max(self._least_room, 3 * prompt.expected_tokens), _MOST_ROOM), False
        for asking in range(min(self.settings.attempts, _MOST_ASKINGS)):
            reply = await self.caller.reply_to(prompt, room, plain=asking >= _STRUCTURED_ASKINGS)
            text = self.caller.redacted(reply.text)
            self._check_whole(prompt, reply)
            if reply.finish_reason == "length":
                failure = JudgeError("truncated", f"The reply was truncated, with room for {room} tokens.", text)
                if room == _MOST_ROOM:
                    break
                room = min(4 * room, _MOST_ROOM)
                if "{" not in text or text.lstrip().startswith("<think"):  # It thinks first, and will every time.
                    self._least_room = max(self._least_room, room)
                continue
            try:
                finding = read(text, challenged)
            except UnusableReplyError as problem:
                challenged |= isinstance(problem, DoubtfulReplyError)
                said = text or self.caller.redacted(str(reply.refusal or ""))
                failure = JudgeError("bad_reply", f"No usable reply in {asking + 1} request(s): {problem}.", said)
                note = _ASK_AGAIN.say(language, problem=problem)
                prompt = replace(first, user=f"{first.user}\n\n{note}")
            else:
                self._failures_in_a_row = 0
                return finding
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_THAT_STOP:
            self.caller.stop(f"failed {_FAILURES_THAT_STOP} inquiries in a row. {failure} Try `chidu judge check`.")
        raise JudgeError(failure.kind, str(failure), (failure.raw or "")[:_LONGEST_RAW])

    def _check_whole(self, prompt: Prompt, reply: Reply) -> None:
        if reply.finish_reason == "content_filter":
            raise JudgeError("moderated", "The provider's moderation blocked the reply for this case.")
        read = reply.tokens.input if reply.tokens and self._cuts_prompts else 0
        # Ollama drops the start of a long prompt without a word. The only sign is a count that fills its window.
        if read > 1000 and abs(read / 2 ** round(math.log2(read)) - 1) < 0.01 and prompt.tokens > 1.2 * read:
            raise JudgeError("too_long", f"Ollama read only {read} tokens of this case. Raise OLLAMA_CONTEXT_LENGTH.")
