"""A pytest run's options. chidu.toml counts as it does for `chidu run`, so `chidu gate` finds the same store."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from chidu.cli.command import settings_for
from chidu.cli.judge_options import JudgeOptions
from chidu.core.findings import Judge
from chidu.core.language import Language
from chidu.core.metric import Embedder
from chidu.core.spend import Spend
from chidu.judges.choice import choose_judge
from chidu.judges.embeddings import choose_embedder
from chidu.judges.llm.judge import PromptedJudge
from chidu.report.locale import choose_language
from chidu.store.location import DEFAULT_PATH

_FLAGS = ("judge", "judge_base_url", "baseline")
_JUDGING = tuple(field.name for field in dataclasses.fields(JudgeOptions))
_ONLY_IN_THE_FILE = ("db", "lang", "budget", "tags", "dataset", "metrics", "pass_marks", "columns", "sheet", "encoding")
_EMBEDDINGS = ("embeddings", "embeddings_base_url")
_SHARED_BY_WORKERS = ("budget", "requests_per_minute", "tokens_per_minute")


@dataclass(frozen=True)
class Options:
    name: str | None
    replace: bool
    db: str
    """Absolute, since tests change folder."""
    language: Language
    settings: Mapping[str, Any]
    judge_was_typed: bool

    @classmethod
    def of(cls, config: pytest.Config, environment: Mapping[str, str | None], workers: int) -> "Options":
        typed = {name: value for name in _FLAGS if (value := config.getoption(f"chidu_{name}")) is not None}
        settings: dict[str, Any] = dict.fromkeys((*_JUDGING, *_FLAGS, *_EMBEDDINGS, *_ONLY_IN_THE_FILE)) | typed
        settings |= settings_for(settings, set(typed))
        settings |= {name: settings[name] / workers for name in _SHARED_BY_WORKERS if settings[name]}
        db = environment["CHIDU_DB"] or settings["db"] or str(DEFAULT_PATH)
        return cls(
            config.getoption("chidu_name"),
            config.getoption("chidu_replace"),
            db if "://" in db else str(Path(db).expanduser().absolute()),
            choose_language(environment["CHIDU_LANG"] or settings["lang"]),
            settings,
            "judge" in typed,
        )

    def embedder(self, in_marker: Any) -> Embedder | None:
        if in_marker is None or in_marker == self.settings["embeddings"]:
            return choose_embedder(*(self.settings[name] for name in _EMBEDDINGS))
        return choose_embedder(in_marker, None)

    def judge(self, in_marker: Any) -> Judge:
        """The command line outranks the marker, and the marker the file."""
        if in_marker is None or self.judge_was_typed or in_marker == self.settings["judge"]:
            judge = choose_judge(JudgeOptions(**{name: self.settings[name] for name in _JUDGING}).chosen())
        else:
            judge = choose_judge(in_marker, model_dir=self.settings["judge_model_dir"])
        if self.settings["budget"] is not None and isinstance(judge, PromptedJudge):
            judge.limit(self.settings["budget"], Spend())
        return judge
