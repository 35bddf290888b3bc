"""The judge that a name or an object stands for."""

import difflib
import os
from pathlib import Path
from typing import Any, cast

from chidu.core.errors import ChiduError
from chidu.core.findings import Judge
from chidu.judges.cascade import CascadeJudge
from chidu.judges.keyless import LocalJudge, RulesJudge
from chidu.judges.llm.judge import PromptedJudge
from chidu.judges.llm.settings import LLMJudge

KEYLESS = ("local", "rules")


def choose_judge(judge: Any, base_url: str | None = None, model_dir: str | os.PathLike[str] | None = None) -> Judge:
    """`judge` is `local`, `rules`, a model's name, an `LLMJudge`, a LangChain chat model, or a `Judge`."""
    if isinstance(judge, str) and judge in KEYLESS:
        if base_url:
            raise ChiduError("--judge-base-url needs the model that it serves: add --judge MODEL.")
        return RulesJudge() if judge == "rules" else _local(model_dir)
    if hasattr(judge, "grounding"):
        return cast(Judge, judge)
    settings = judge if isinstance(judge, LLMJudge) else LLMJudge(judge)
    if not isinstance(settings.model, str):
        if not callable(getattr(settings.model, "invoke", None)):
            raise ChiduError(f"A judge is a name, an LLMJudge or a chat model, not a {type(settings.model).__name__}.")
        return _prompted(settings, model_dir)
    base_url = base_url or settings.base_url or os.environ.get("CHIDU_JUDGE_BASE_URL")
    if not base_url and (meant := difflib.get_close_matches(settings.model.lower(), KEYLESS, n=1, cutoff=0.7)):
        raise ChiduError(f"There is no judge {settings.model!r}. Did you mean {meant[0]}?")
    return _prompted(settings.model_copy(update={"base_url": base_url}), model_dir)


def _local(model_dir: str | os.PathLike[str] | None) -> LocalJudge:
    folder = model_dir or os.environ.get("CHIDU_MODEL_DIR")
    return LocalJudge(Path(folder).expanduser() if folder else None)


def _prompted(settings: LLMJudge, model_dir: str | os.PathLike[str] | None) -> PromptedJudge:
    return CascadeJudge(settings, _local(model_dir), settings.cascade) if settings.cascade else PromptedJudge(settings)
