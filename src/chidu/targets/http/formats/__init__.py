"""What each kind of app is sent, and how its replies are read."""

from chidu.targets.http.formats.base import Format
from chidu.targets.http.formats.dify import Dify
from chidu.targets.http.formats.fastgpt import FastGpt
from chidu.targets.http.formats.openai import OpenAi
from chidu.targets.http.formats.plain import Plain
from chidu.targets.http.formats.ragflow import OldRagFlow, RagFlow

PRESETS: dict[str, type[Format]] = {"openai": OpenAi, "dify": Dify, "ragflow": RagFlow, "fastgpt": FastGpt}


def format_for(preset: str | None, path: str) -> type[Format]:
    if preset == "ragflow" and OldRagFlow.path.search(path):
        return OldRagFlow
    return PRESETS[preset] if preset else Plain
