"""Create the judge that a configuration names."""

import difflib
import os
from pathlib import Path
from typing import Any

from chidu.config import JudgeConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.base import Judge, RateLimitedJudge, RateLimiter
from chidu.judges.cascade import CascadeJudge
from chidu.judges.fallback import with_fallbacks
from chidu.judges.keyless.judge import LocalJudge, RulesJudge
from chidu.judges.llm.judge import ChatJudge
from chidu.judges.llm.settings import LLMJudge
from chidu.user_code.loading import load
from chidu.utils.secrets import with_variables

KEYLESS = ("local", "rules")
_NONE_NAMED = Phrase(
    "There is a {setting} for an LLM judge, but none is named. Add --judge MODEL.",
    "设置了 LLM 评判器的 {setting}，但没有指定评判器。请加上 --judge MODEL。",
)
_URL_WITHOUT_MODEL = Phrase(
    "--judge-base-url needs the model that it serves: add --judge MODEL.",
    "--judge-base-url 需要同时指定模型：请加上 --judge MODEL。",
)
_CASCADE_WITHOUT_LLM = Phrase(
    "--judge-cascade passes verdicts on to an LLM, which {judge} is not.",
    "--judge-cascade 会把拿不准的判断交给 LLM，而 {judge} 不是 LLM。",
)
_NOT_A_JUDGE = Phrase(
    "A judge is a name, an LLMJudge, a chat model or a chidu.Judge, not a {kind}.",
    "评判器必须是名称、LLMJudge、聊天模型或 chidu.Judge，不能是 {kind}。",
)
_MISSPELT = Phrase(
    "There is no judge {name!r}. Did you mean {meant}?", "没有名为 {name!r} 的评判器。是否想写 {meant}？"
)


def create_judge(config: JudgeConfig, default: str = "local") -> Judge:
    """Create the configured judge, with its cascade, rate limits and fallbacks. `default` is used if none is named."""
    return with_fallbacks(_create(config, default), config.fallback)


def _create(config: JudgeConfig, default: str) -> Judge:
    named = _named(config)
    if named is None and (settings := _llm_settings(config)):
        raise ChiduError(_NONE_NAMED.fill(setting=next(iter(settings))))
    named = default if named is None else named
    if llm := create_llm(config):
        return CascadeJudge(_local(config), llm, llm.settings.cascade) if llm.settings.cascade else llm
    if config.judge_base_url:
        raise ChiduError(_URL_WITHOUT_MODEL)
    if config.judge_cascade is not None:
        raise ChiduError(_CASCADE_WITHOUT_LLM.fill(judge=getattr(named, "name", named)))
    if isinstance(named, str):
        return RulesJudge() if named == "rules" else _local(config)
    own: Judge = named() if isinstance(named, type) else named
    if config.requests_per_minute or config.tokens_per_minute:
        return RateLimitedJudge(own, RateLimiter(config.requests_per_minute, config.tokens_per_minute))
    return own


def create_llm(config: JudgeConfig) -> ChatJudge | None:
    """The LLM that the configuration names, without any cascade. None if it names another kind of judge, or none."""
    named = _named(config)
    is_own = isinstance(named, Judge) or (isinstance(named, type) and issubclass(named, Judge))
    if named is None or is_own or (isinstance(named, str) and named in KEYLESS):
        return None
    settings = (dict(named) if isinstance(named, LLMJudge) else {"model": named}) | _llm_settings(config)
    if isinstance(model := settings["model"], str):
        settings["base_url"] = settings.get("base_url") or os.environ.get("CHIDU_JUDGE_BASE_URL")
        if not settings["base_url"] and (meant := difflib.get_close_matches(model.lower(), KEYLESS, n=1, cutoff=0.7)):
            raise ChiduError(_MISSPELT.fill(name=model, meant=meant[0]))
    elif not callable(getattr(model, "invoke", None)):
        raise ChiduError(_NOT_A_JUDGE.fill(kind=type(model).__name__))
    return ChatJudge(LLMJudge(**settings))


def _named(config: JudgeConfig) -> Any:
    is_in_a_file = isinstance(config.judge, str) and ".py:" in config.judge
    return load(config.judge)[0] if is_in_a_file else config.judge


def _llm_settings(config: JudgeConfig) -> dict[str, Any]:
    """The options that `LLMJudge` takes. Each has the same name there, but for a `judge_` prefix."""
    found = {name: getattr(config, f"judge_{name}", getattr(config, name, None)) for name in LLMJudge.model_fields}
    found["headers"] = {name: with_variables(it, "A judge header") for name, it in (found["headers"] or {}).items()}
    return {name: it for name, it in found.items() if it is not None and it != {}}


def _local(config: JudgeConfig) -> LocalJudge:
    return LocalJudge(Path(config.judge_model_dir) if config.judge_model_dir else None)
