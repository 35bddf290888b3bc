"""Create the judge that a configuration names."""

import difflib
import logging
import os
from pathlib import Path
from typing import Any

from chidu.config import JudgeConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.aligned.judge import aligned
from chidu.judges.aligned.loading import find_alignment, is_a_file, not_here
from chidu.judges.aligned.record import VERSIONED, Alignment
from chidu.judges.base import Judge, RateLimitedJudge, RateLimiter
from chidu.judges.cascade import CascadeJudge
from chidu.judges.fallback import with_fallbacks
from chidu.judges.keyless.judge import LocalJudge, RulesJudge
from chidu.judges.llm.judge import ChatJudge
from chidu.judges.llm.settings import USUAL_KEYS, KeySource, LLMJudge
from chidu.user_code.loading import load
from chidu.utils.secrets import with_variables

KEYLESS = ("local", "rules")
URL_VARIABLE = "CHIDU_JUDGE_BASE_URL"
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
_NEEDS_ITS_ADDRESS = Phrase(
    "The judge {name} was aligned on {model} at an address of your own, which it does not hold. Add --judge-base-url.",
    "评判器 {name} 是在自定义地址上的 {model} 对齐的，其中不保存地址。请加上 --judge-base-url。",
)
_HEADERS_NEED_AN_ADDRESS = Phrase(
    "A judge's file may not choose where your headers go. Add --judge-base-url.",
    "评判器文件不能决定请求头发往何处。请加上 --judge-base-url。",
)
_OTHER_BASE = Phrase(
    "{name} was aligned on another version or other settings of {base}, so its measured gain may not hold. "
    "Pass the same options as then, or align it again.",
    "{name} 是在 {base} 的另一个版本或另一组设置上对齐的，当时测得的提升未必成立。请使用当时的选项，或重新对齐。",
)


def create_judge(config: JudgeConfig, default: str = "local", keys: KeySource = USUAL_KEYS) -> Judge:
    """Create the configured judge, with its cascade, rate limits and fallbacks. `default` is used if none is named."""
    base, alignment = create_base(config, default, keys)
    judge = base
    if alignment:
        name = config.judge if is_a_file(config.judge) else str(alignment)
        judge = aligned(base, alignment, name)
        if alignment.learned_from and alignment.base_fingerprint != base.fingerprint:
            logging.getLogger("chidu").warning(_OTHER_BASE.say(config.language, name=name, base=base.name))
    if isinstance(base, ChatJudge) and base.settings.cascade and base is not config.judge:
        judge = CascadeJudge(_local(config), judge, base.settings.cascade)
    return with_fallbacks(judge, config.fallback)


def create_base(
    config: JudgeConfig, default: str = "local", keys: KeySource = USUAL_KEYS
) -> tuple[Judge, Alignment | None]:
    """The judge itself, and apart from it what it has learned, if the configuration names an aligned one."""
    named, alignment, keys = _resolved(config, keys)
    if named is None and (settings := _llm_settings(config)):
        raise ChiduError(_NONE_NAMED.fill(setting=next(iter(settings))))
    named = default if named is None else named
    if llm := _llm(named, config, keys):
        return llm, alignment
    if config.judge_base_url:
        raise ChiduError(_URL_WITHOUT_MODEL)
    if config.judge_cascade is not None:
        raise ChiduError(_CASCADE_WITHOUT_LLM.fill(judge=getattr(named, "name", named)))
    if isinstance(named, str):
        return RulesJudge() if named == "rules" else _local(config), alignment
    own: Judge = named() if isinstance(named, type) else named
    if config.requests_per_minute or config.tokens_per_minute:
        return RateLimitedJudge(own, RateLimiter(config.requests_per_minute, config.tokens_per_minute)), None
    return own, None


def create_llm(config: JudgeConfig) -> ChatJudge | None:
    """The LLM that the configuration names, without any cascade or alignment. None if it names no LLM."""
    named, _, keys = _resolved(config, USUAL_KEYS)
    return _llm(named, config, keys)


def own_address(config: JudgeConfig) -> str | None:
    return config.judge_base_url or os.environ.get(URL_VARIABLE)


def _resolved(config: JudgeConfig, keys: KeySource) -> tuple[Any, Alignment | None, KeySource]:
    """What to make the judge from, with any alignment of it. An alignment's base is only ever a built-in or a model."""
    named = config.judge
    if not isinstance(named, str) or named in KEYLESS:
        return named, None, keys
    if ".py:" in named:
        return load(named)[0], None, keys
    if (alignment := find_alignment(named, config)) is None:
        if VERSIONED.fullmatch(named) and not own_address(config):
            raise not_here(named)
        return named, None, keys
    if alignment.base not in KEYLESS and not own_address(config):
        if alignment.needs_address:
            raise ChiduError(_NEEDS_ITS_ADDRESS.fill(name=named, model=alignment.base))
        if is_a_file(named):  # Anyone may have edited it. So a provider that it names gets only that provider's key.
            if config.judge_headers:
                raise ChiduError(_HEADERS_NEED_AN_ADDRESS)
            keys = keys._replace(own_variable="")
    return alignment.base, alignment, keys


def _llm(named: Any, config: JudgeConfig, keys: KeySource) -> ChatJudge | None:
    is_own = isinstance(named, Judge) or (isinstance(named, type) and issubclass(named, Judge))
    if named is None or is_own or (isinstance(named, str) and named in KEYLESS):
        return None
    settings = (dict(named) if isinstance(named, LLMJudge) else {"model": named}) | _llm_settings(config)
    if isinstance(model := settings["model"], str):
        settings["base_url"] = settings.get("base_url") or os.environ.get(URL_VARIABLE)
        if not settings["base_url"] and (meant := difflib.get_close_matches(model.lower(), KEYLESS, n=1, cutoff=0.7)):
            raise ChiduError(_MISSPELT.fill(name=model, meant=meant[0]))
    elif not callable(getattr(model, "invoke", None)):
        raise ChiduError(_NOT_A_JUDGE.fill(kind=type(model).__name__))
    return ChatJudge(LLMJudge(**settings), keys)


def _llm_settings(config: JudgeConfig) -> dict[str, Any]:
    """The options that `LLMJudge` takes. Each has the same name there, but for a `judge_` prefix."""
    found = {name: getattr(config, f"judge_{name}", getattr(config, name, None)) for name in LLMJudge.model_fields}
    found["headers"] = {name: with_variables(it, "A judge header") for name, it in (found["headers"] or {}).items()}
    prices_something_else = any(getattr(config, it, None) is not None for it in ("app_prices", "embeddings_price"))
    if prices_something_else and not any(found[f"{it}_price"] is not None for it in ("input", "output", "cached")):
        found["currency"] = None
    return {name: it for name, it in found.items() if it is not None and it != {}}


def _local(config: JudgeConfig) -> LocalJudge:
    return LocalJudge(Path(config.judge_model_dir) if config.judge_model_dir else None)
