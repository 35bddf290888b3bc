"""Find out whether a server dropped part of a prompt without saying so, as Ollama does.

Ollama cuts a prompt to its window, or in later releases to just over half of it, and reports the count after the
cut. No estimate of ours can tell that from an efficient tokenizer or a prefix cache. A probe can: the same prompt
with padding counts more only if the server reads it whole.
"""

import asyncio
from dataclasses import replace

from chidu.errors import JudgeError
from chidu.judges.llm.client import LLMClient
from chidu.judges.llm.messages import Prompt, Reply, Tokens

_SMALLEST_CUT = 128
"""A lower count comes from a cache or is a placeholder, since no usable window is that small."""
_LOW_SHARE = 0.8
"""Of our own estimate. A lower count is checked even on a server that is not known to cut."""
_LEAST_PADDING, _PROBE_REPLY_TOKENS = 32, 16


class TruncationCheck:
    """Checks one server's replies. What a probe shows of the window is kept, so that few are needed."""

    def __init__(self, client: LLMClient, is_ollama: bool) -> None:
        self._client, self._is_ollama = client, is_ollama
        self._longest = self._probes = 0
        self._cut_to: int | None = None
        self._refuses_long_prompts = False
        self._turn = asyncio.Lock()

    async def require_whole(self, prompt: Prompt, reply: Reply, max_tokens: int) -> None:
        """Raise `JudgeError` if the prompt was cut, at once or to make room for the reply."""
        if not (tokens := reply.tokens) or tokens.input < _SMALLEST_CUT:
            return
        read, low = tokens.input, tokens.input < _LOW_SHARE * prompt.tokens
        self._longest = max(self._longest, read)
        if not (low or self._is_ollama or reply.from_ollama or self._cut_to):
            return
        async with self._turn:
            if self._cut_to is None and not self._surely_whole(tokens, low):
                padding = 3 * read // 2 + tokens.output
                count = await self._probe(prompt, padding, _PROBE_REPLY_TOKENS)
                if count and count < read + padding // 4:
                    self._cut_to = count
            if self._surely_whole(tokens, low):
                return
            padding = max(tokens.output, _LEAST_PADDING)
            count = await self._probe(prompt, padding, max_tokens)
        if count and count < read + padding // 8:
            raise JudgeError(
                "too_long",
                f"This case and its reply do not fit the server's context window, so it dropped part of the prompt "
                f"({read} tokens were read). Raise the window; for Ollama, set OLLAMA_CONTEXT_LENGTH.",
            )

    def _surely_whole(self, tokens: Tokens, low: bool) -> bool:
        # A cut leaves over half of the window, and always the same count.
        uncut = 2 * tokens.input <= self._longest or (self._cut_to not in (None, tokens.input) and not low)
        return self._refuses_long_prompts or (uncut and tokens.input + tokens.output <= self._longest)

    async def _probe(self, prompt: Prompt, padding: int, max_tokens: int) -> int:
        """The server's count for the prompt with this many more tokens, or 0 if it gives none."""
        self._probes += 1  # A new beginning each time, so that no prefix cache can lower the count.
        padded = replace(prompt, system=f"{self._probes}{' the' * padding}\n\n{prompt.system}")
        try:
            reply = await self._client.reply_to(padded, max_tokens, plain=True, patience=3)
        except JudgeError as error:
            if error.kind not in ("too_long", "rejected"):
                raise
            self._refuses_long_prompts |= error.kind == "too_long"
            return 0
        count = reply.tokens.input if reply.tokens else 0
        self._longest = max(self._longest, count)
        return count
