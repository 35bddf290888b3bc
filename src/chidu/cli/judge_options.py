"""The options that choose a judge, shared by every command that judges."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from chidu.cli.options import option, pairs
from chidu.core.errors import ChiduError
from chidu.core.secrets import with_variables


@dataclass(frozen=True)
class JudgeOptions:
    judge: Annotated[
        str | None, option("JUDGE", "local, rules, PROVIDER/MODEL or MODEL. [default: local]", "--judge")
    ] = None
    judge_base_url: Annotated[str | None, option("URL", "Any OpenAI-compatible endpoint, up to /v1.")] = None
    judge_model_dir: Annotated[str | None, option("FOLDER", "A folder with the local judge's model.")] = None
    judge_extra_body: Annotated[str | None, option("JSON", "Fields to add to each request; null removes one.")] = None
    judge_headers: Annotated[
        list[str] | None, option("NAME=VALUE", "A header; ${VARIABLE} reads the environment.", "--judge-header")
    ] = None
    judge_prompts: Annotated[str | None, option("FOLDER", "Your own prompt files; see `chidu judge prompts`.")] = None
    judge_cascade: Annotated[
        float | None, option("RATE", "Ask the LLM only where `local` may be wrong more often than this: 0.01 to 0.5.")
    ] = None
    judge_attempts: Annotated[int | None, option("N", "Tries for one request. [default: 8]")] = None
    judge_timeout: Annotated[float | None, option("SECONDS", "For one request. [default: 120]")] = None
    requests_per_minute: Annotated[float | None, option("N", "The most to send to the judge.")] = None
    tokens_per_minute: Annotated[float | None, option("N", "The most to send to the judge.")] = None
    input_price: Annotated[float | None, option("PRICE", "For a million tokens.")] = None
    output_price: Annotated[float | None, option("PRICE", "For a million tokens.")] = None
    cached_price: Annotated[float | None, option("PRICE", "For a million input tokens cached by the provider.")] = None
    currency: Annotated[str | None, option("CNY|USD", "Of the prices and the budget.")] = None

    def chosen(self, default: str | None = "local") -> Any:
        """The judge, for a function's `judge` argument. None if none is named and there is no default."""
        from chidu.judges.choice import KEYLESS, choose_judge
        from chidu.judges.llm.settings import LLMJudge

        settings = {
            "base_url": self.judge_base_url,
            "extra_body": self._extra_body(),
            "headers": self._headers(),
            "prompts": self.judge_prompts,
            "cascade": self.judge_cascade,
            "attempts": self.judge_attempts,
            "timeout": self.judge_timeout,
            **{name: getattr(self, name) for name in LLMJudge.model_fields if hasattr(self, name)},
        }
        given = {name: value for name, value in settings.items() if value is not None}
        if self.judge is not None and self.judge not in KEYLESS:
            llm = LLMJudge(self.judge, **given)
            return choose_judge(llm, model_dir=self.judge_model_dir) if llm.cascade and self.judge_model_dir else llm
        if given and self.judge is None:
            raise ChiduError(f"There is a {next(iter(given))} for an LLM judge, but none is named. Add --judge MODEL.")
        if self.judge_cascade is not None:
            raise ChiduError(f"--judge-cascade passes verdicts on to an LLM, which {self.judge} is not.")
        name = self.judge or default
        return name and choose_judge(name, self.judge_base_url, self.judge_model_dir)

    def _extra_body(self) -> object:
        try:
            return json.loads(self.judge_extra_body) if self.judge_extra_body else None
        except ValueError as error:
            raise ChiduError(f'--judge-extra-body takes a JSON object, such as {{"top_p": 1}}: {error}.') from None

    def _headers(self) -> dict[str, str] | None:
        written = pairs("--judge-header", self.judge_headers, secret=True)
        return {name: with_variables(value, "A judge header") for name, value in written.items()} or None
