"""The options that describe an app behind HTTP."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from chidu.cli.options import option, pairs
from chidu.core.errors import ChiduError


@dataclass(frozen=True)
class TargetOptions:
    target_preset: Annotated[str | None, option("NAME", "For a URL: openai, dify, ragflow or fastgpt.")] = None
    target_request: Annotated[
        str | None, option("JSON", 'The body, as in {"q": "{{question}}"}; with a preset, fields to add.')
    ] = None
    target_answer: Annotated[str | None, option("JMESPATH", "Picks the answer from the reply, or each event.")] = None
    target_contexts: Annotated[str | None, option("JMESPATH", "Picks the chunks: texts, or {text, id, score}.")] = None
    target_tool_calls: Annotated[str | None, option("JMESPATH", "Picks the calls: {name, arguments}.")] = None
    target_usage: Annotated[str | None, option("JMESPATH", "Picks {input_tokens, output_tokens, cost}.")] = None
    target_error: Annotated[str | None, option("JMESPATH", "Finds an error that comes under a 200.")] = None
    target_done: Annotated[str | None, option("JMESPATH", "Holds for a stream's last event.")] = None
    target_headers: Annotated[
        list[str] | None, option("NAME=VALUE", "A header; ${VARIABLE} reads the environment.", "--target-header")
    ] = None
    target_stream: Annotated[
        bool | None,
        typer.Option("--target-stream/--no-target-stream", help="Take the reply as a stream. [default: the preset's]"),
    ] = None
    target_wait_for_spans: Annotated[
        float | None, option("SECONDS", "Wait for the app's OTLP spans, and score their chunks and calls.")
    ] = None

    def applied_to(self, target: str | None) -> Any:
        """For a function's `target` argument."""
        settings = {name.removeprefix("target_"): value for name, value in vars(self).items()}
        settings["headers"] = pairs("--target-header", self.target_headers, secret=True) or None
        given = {name: value for name, value in settings.items() if value is not None}
        if target and "://" in target:
            from chidu.targets.http.settings import HttpTarget

            return HttpTarget(target, **given)
        if given:
            raise ChiduError(f"The setting target_{next(iter(given))} is for an app behind HTTP. Add --target URL.")
        return target or None
