"""Every option, declared once.

A field's `Option` gives it a flag, a key in chidu.toml and a range, and the field itself is the Python argument.
A command's configuration is built once and passed on whole. This package imports only the standard library, so that
`chidu --help` and the pytest plugin start quickly.
"""

import functools
import inspect
import locale
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar

from chidu.config.option import (
    ANY_MODEL,
    GRID,
    HEADERS,
    JSON,
    NAMES,
    NUMBERS,
    PAIRS,
    PARAMS,
    PRICES,
    SETTINGS,
    SWITCH,
    TARGETS,
    TEMPLATE,
    TEXTS,
    WHOLE,
    Option,
    ValueType,
    options_of,
)
from chidu.errors import ChiduError, check_range
from chidu.i18n import Language, Phrase

P = ParamSpec("P")
T = TypeVar("T")
C = TypeVar("C", bound="Config")
PathLike = str | os.PathLike[str]


def _switch(text: str) -> Option:
    """Declare an on/off flag that applies to one command, and so cannot be set in chidu.toml."""
    return Option(None, text, in_file=False)


def _argument(metavar: str, text: str) -> Option:
    return Option(metavar, text, is_argument=True, in_file=False)


_of_judge = functools.partial(Option, part_of="judge")
_of_target = functools.partial(Option, part_of="target")
_of_data = functools.partial(Option, part_of="data")
_HEADER_HELP = "A header; ${VARIABLE} reads the environment."
_URL_HELP = "Any OpenAI-compatible endpoint, up to /v1."
_RUN_HELP = "A run's name, or an exported FILE.json."
_PRIMARY = Option("METRIC", "The metric that decides. [default: correctness]")
_ENCODING_HELP = "The file's encoding. [default: detected]"


@dataclass(frozen=True, kw_only=True, repr=False)
class Config:
    """The options of every command."""

    db: Annotated[
        PathLike | None, Option("PATH|URL", "The store. [default: CHIDU_DB, else .chidu/chidu.db]", variable="CHIDU_DB")
    ] = None
    lang: Annotated[str | None, Option("en|zh", "Report language. [default: the locale's]", variable="CHIDU_LANG")] = (
        None
    )
    progress: bool | None = None
    """Whether to show a progress bar. By default, only on a terminal."""

    def __post_init__(self) -> None:
        for name, option in options_of(type(self)).items():
            if option.variable and not getattr(self, name):
                object.__setattr__(self, name, os.environ.get(option.variable) or None)
            # Any text is true, so replace="no" would replace a run.
            if option.type is SWITCH and (value := getattr(self, name)) not in (True, False, None):
                raise ChiduError(
                    Phrase(
                        f"{name} must be True or False, not {value!r}.",
                        f"{name} 必须是 True 或 False，不能是 {value!r}。",
                    )
                )
            if option.limits and (value := getattr(self, name)) is not None:
                check_range(name, value, *option.limits, whole=option.type is WHOLE)
        choose_language(self.lang)

    @property
    def language(self) -> Language:
        return choose_language(self.lang)

    def converted(self, other: Callable[..., C], **changes: Any) -> C:
        """Another command's configuration, with the values that the two share."""
        shared = inspect.signature(other).parameters.keys() & vars(self).keys()
        return other(**{name: getattr(self, name) for name in shared} | changes)


@dataclass(frozen=True, kw_only=True, repr=False)
class DataConfig(Config):
    """How to read a file of cases."""

    columns: Annotated[
        Mapping[str, str] | None,
        _of_data("FIELD=COLUMN", "Read a field from your column, as in question=客户提问.", PAIRS, flag="--column"),
    ] = None
    sheet: Annotated[
        str | Sequence[str] | None, _of_data("NAME", "A workbook's sheet to read. [default: all with cases]", TEXTS)
    ] = None
    encoding: Annotated[str | None, _of_data("NAME", _ENCODING_HELP)] = None
    reference_match: Annotated[
        str | None, Option("any|all", "Whether an answer needs any of a case's references, or all. [default: any]")
    ] = None
    skip_assertions: Annotated[
        str | Sequence[str] | None,
        Option("TYPE", "Leave out the file's assertions of this type.", TEXTS, flag="--skip-assertion"),
    ] = None

    @property
    def reading(self) -> dict[str, Any]:
        """These options, as the arguments of `read_cases`."""
        return {it: getattr(self, it) for it in ("columns", "sheet", "encoding", "reference_match", "skip_assertions")}


@dataclass(frozen=True, kw_only=True, repr=False)
class RemoteConfig(Config):
    """Where a dataset's name is looked up."""

    # CHIDU_SERVER is not its `variable`: an app sets that for its traces, so it must not hide the store's own datasets.
    server: Annotated[
        str | None, Option("URL", "Take the dataset from this chidu server, with the key in CHIDU_API_KEY.")
    ] = None


@dataclass(frozen=True, kw_only=True, repr=False)
class JudgeConfig(Config):
    """Which judge to use, and how to call it."""

    judge: Annotated[
        Any, Option("JUDGE", "local, rules, an aligned judge, PROVIDER/MODEL, MODEL, or FILE.py:NAME. [default: local]")
    ] = None
    judge_base_url: Annotated[str | None, _of_judge("URL", _URL_HELP)] = None
    judge_model_dir: Annotated[
        PathLike | None, Option("FOLDER", "A folder with the local judge's model.", variable="CHIDU_MODEL_DIR")
    ] = None
    judge_extra_body: Annotated[
        Mapping[str, Any] | None, _of_judge("JSON", "Fields to add to each request; null removes one.", JSON)
    ] = None
    judge_headers: Annotated[
        Mapping[str, str] | None, _of_judge("NAME=VALUE", _HEADER_HELP, HEADERS, flag="--judge-header")
    ] = None
    judge_prompts: Annotated[
        PathLike | None, _of_judge("FOLDER", "Your own prompt files; see `chidu judge prompts`.")
    ] = None
    judge_cascade: Annotated[
        float | None,
        _of_judge("RATE", "Ask the LLM only where `local` may be wrong more often than this: 0.01 to 0.5."),
    ] = None
    fallback: Annotated[
        str | Sequence[str] | None,
        Option("TEXT", "What your app says when it has no answer; it counts as a refusal.", TEXTS),
    ] = None
    judge_attempts: Annotated[int | None, _of_judge("N", "Tries for one request. [default: 8]")] = None
    judge_timeout: Annotated[float | None, _of_judge("SECONDS", "For one request. [default: 120]")] = None
    requests_per_minute: Annotated[float | None, _of_judge("N", "The most to send to the judge.")] = None
    tokens_per_minute: Annotated[float | None, _of_judge("N", "The most to send to the judge.")] = None
    input_price: Annotated[float | None, _of_judge("PRICE", "For a million tokens.")] = None
    output_price: Annotated[float | None, _of_judge("PRICE", "For a million tokens.")] = None
    cached_price: Annotated[float | None, _of_judge("PRICE", "For a million input tokens cached by the provider.")] = (
        None
    )
    currency: Annotated[str | None, _of_judge("CNY|USD", "Of the prices and the budget.")] = None


@dataclass(frozen=True, kw_only=True, repr=False)
class JobConfig(JudgeConfig):
    """The limits on a job that makes many calls."""

    concurrency: Annotated[int, Option("N", "Calls in flight to the app, and to the judge.", limits=(1, 1000))] = 8
    budget: Annotated[
        float | None,
        Option("MONEY", "Stop before judging and embeddings cost more. Needs the prices.", limits=(0, 1e9)),
    ] = None


@dataclass(frozen=True, kw_only=True, repr=False)
class ScoringConfig(JobConfig):
    """What `run` and `rescore` share."""

    name: Annotated[
        str | None, Option("NAME", "Names the run. An unfinished run of that name resumes.", in_file=False)
    ] = None
    metrics: Annotated[
        Any, Option("A,B", "Built-in names, FILE.py:NAME for your own, or `default` for all that apply.", NAMES)
    ] = None
    pass_marks: Annotated[
        Mapping[str, float] | None,
        Option("METRIC=VALUE", "The value at which a case passes.", NUMBERS, flag="--pass-mark"),
    ] = None
    embeddings: Annotated[Any, Option("PROVIDER/MODEL", "For semantic_similarity and response_relevancy.")] = None
    embeddings_base_url: Annotated[str | None, Option("URL", _URL_HELP, part_of="embeddings")] = None
    embeddings_price: Annotated[
        float | None,
        Option("PRICE", "For a million tokens. [default: the list price]", limits=(0, 1e9), part_of="embeddings"),
    ] = None
    cluster: Annotated[str | None, Option("ADDRESS", "A dask scheduler, whose workers do the heavy work.")] = None
    fresh: Annotated[bool, _switch("Judge afresh, setting stored verdicts aside.")] = False
    replace: Annotated[bool, _switch("Replace the stored run of this name, once this one has finished.")] = False


@dataclass(frozen=True, kw_only=True, repr=False)
class HttpConfig(Config):
    """An app behind HTTP. Each option is the `HttpTarget` argument of the same name, without its prefix."""

    target_preset: Annotated[str | None, _of_target("NAME", "For a URL: a platform such as openai or dify.")] = None
    target_request: Annotated[
        Any, _of_target("JSON", 'The body, as in {"q": "{{question}}"}; with a preset, fields to add.', TEMPLATE)
    ] = None
    target_input: Annotated[
        str | None, _of_target("VARIABLE", "The input variable of a Dify workflow that takes the question.")
    ] = None
    target_output: Annotated[
        str | None, _of_target("VARIABLE", "The output variable of a Dify workflow that holds the answer.")
    ] = None
    target_answer: Annotated[str | None, _of_target("JMESPATH", "Picks the answer from the reply, or each event.")] = (
        None
    )
    target_contexts: Annotated[str | None, _of_target("JMESPATH", "Picks the chunks: texts, or {text, id, score}.")] = (
        None
    )
    target_tool_calls: Annotated[str | None, _of_target("JMESPATH", "Picks the calls: {name, arguments, result}.")] = (
        None
    )
    target_usage: Annotated[str | None, _of_target("JMESPATH", "Picks {input_tokens, output_tokens, cost}.")] = None
    target_error: Annotated[str | None, _of_target("JMESPATH", "Finds an error that comes under a 200.")] = None
    target_done: Annotated[str | None, _of_target("JMESPATH", "Holds for a stream's last event.")] = None
    target_headers: Annotated[
        Mapping[str, str] | None, _of_target("NAME=VALUE", _HEADER_HELP, HEADERS, flag="--target-header")
    ] = None
    target_stream: Annotated[
        bool | None,
        _of_target(
            None, "Take the reply as a stream. [default: the preset's]", flag="--target-stream/--no-target-stream"
        ),
    ] = None
    target_wait_for_spans: Annotated[
        float | None, _of_target("SECONDS", "Wait for the app's OTLP spans, and score their chunks and calls.")
    ] = None


@dataclass(frozen=True, kw_only=True, repr=False)
class PricesConfig(Config):
    """What the app's own tokens cost."""

    app_prices: Annotated[
        Sequence[float] | Mapping[str, Sequence[float]] | None,
        _of_target("[MODEL=]IN,OUT", "Of a million of the app's own tokens. [default: the list prices]", PRICES),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for prices in self.prices_by_model.values():
            if not (isinstance(prices, Sequence) and len(prices) == 2):
                raise ChiduError(
                    Phrase(
                        "--app-prices takes two numbers: the price of a million tokens in, and of a million out.",
                        "--app-prices 需要两个数字：每百万输入 token 和每百万输出 token 的价格。",
                    )
                )
            for price in prices:
                check_range(Phrase("An app's price", "应用的价格"), price, 0, 1e9)

    @property
    def prices_by_model(self) -> Mapping[str, Sequence[float]]:
        given = self.app_prices
        return {} if given is None else given if isinstance(given, Mapping) else {ANY_MODEL: given}


@dataclass(frozen=True, repr=False)
class RunConfig(HttpConfig, PricesConfig, RemoteConfig, DataConfig, ScoringConfig):
    """`chidu run`, `evaluate` and `estimate`."""

    data: Annotated[
        Any,
        Option("[DATA]", "A CSV, TSV, XLSX, JSON, JSONL or YAML file, or a stored NAME[@VERSION].", is_argument=True),
    ] = None
    target: Annotated[
        Any, Option("FILE.py:NAME|URL", "Your app, also as MODULE:NAME. Without it, DATA's answers are scored.")
    ] = None
    _: KW_ONLY
    params: Annotated[
        Mapping[str, Any] | None,
        _of_target("NAME=VALUE", "A value to pass to the app; @FILE is a file's text.", PARAMS, flag="--param"),
    ] = None
    repeats: Annotated[int, Option("K", "Calls to the app for each case.", limits=(1, 1000))] = 1
    max_turns: Annotated[
        int, Option("N", "The most turns that a simulated user takes, where the case does not say.", limits=(1, 100))
    ] = 10
    system_prompt: Annotated[
        str | None, _of_target("TEXT|@FILE", "The app's system prompt, if neither it nor its trace gives one.")
    ] = None
    timeout: Annotated[float, Option("SECONDS", "For one call to the app.", limits=(0.001, 604_800))] = 120
    input_key: Annotated[
        str | None, _of_target("KEY", "Pass the question as {KEY: question}; `messages` for a chat.")
    ] = None
    tags: Annotated[Sequence[str], Option("TEXT", "A label for the run.", TEXTS, flag="--tag")] = ()
    baseline: Annotated[Any, Option("NAME|FILE.json", "Reuse this run's verdicts for identical inputs.")] = None
    resume: Annotated[bool, _switch("Resume though a change to the app cannot be ruled out.")] = False
    retry_errors: Annotated[bool, _switch("Call the app again where it failed.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        goes_on = self.resume or self.retry_errors
        if self.replace and goes_on:
            raise ChiduError(
                Phrase(
                    "--replace starts afresh, while --resume and --retry-errors go on with a run. Choose one.",
                    "--replace 是重新开始，--resume 和 --retry-errors 是继续运行，只能选其一。",
                )
            )
        if self.name is None and goes_on:
            raise ChiduError(
                Phrase(
                    "--resume and --retry-errors need the --name of the run to go on with.",
                    "--resume 和 --retry-errors 需要用 --name 指明要继续的运行。",
                )
            )
        if self.replace and self.name is not None and getattr(self.baseline, "name", self.baseline) == self.name:
            raise ChiduError(
                Phrase(
                    f"This would replace its own baseline, {self.name!r}. Choose another --name.",
                    f"这会替换它自己的基线 {self.name!r}。请换一个 --name。",
                )
            )


@dataclass(frozen=True, repr=False)
class SweepConfig(RunConfig):
    """`chidu sweep` and `sweep`."""

    target: Annotated[Any, Option("FILE.py:NAME|URL", "Your app. Name several to try each.", TARGETS)] = None
    _: KW_ONLY
    grid: Annotated[
        Mapping[str, Iterable[Any]] | None,
        Option("NAME=A,B", "The values to try for a parameter; @FILE is a file's text.", GRID, flag="--param"),
    ] = None
    settings: Annotated[Sequence[Mapping[str, Any]] | None, Option(None, "", SETTINGS, on_command_line=False)] = None
    """Sets of parameters, each of which is tried with every cell of the grid."""
    params: Annotated[Mapping[str, Any] | None, _of_target(None, "", PARAMS, on_command_line=False)] = None
    """What every setting gets, unless it has a value of its own."""
    primary: Annotated[str | None, _PRIMARY] = None
    full: Annotated[bool, Option(None, "Run every setting on every case.", flag="--full/--race")] = False
    name: Annotated[
        str | None, Option("NAME", "Names the sweep. An unfinished sweep of that name resumes.", in_file=False)
    ] = None


@dataclass(frozen=True, repr=False)
class RescoreConfig(ScoringConfig):
    """`chidu rescore` and `rescore`."""

    source: Annotated[Any, _argument("RUN", _RUN_HELP)]


@dataclass(frozen=True, repr=False)
class CompareConfig(JobConfig):
    """`chidu compare` and `compare`."""

    baseline: Annotated[Any, _argument("BASELINE", "A run's name, an exported FILE.json, or a sweep's name.")]
    candidate: Annotated[Any, _argument("[CANDIDATE]", _RUN_HELP)] = None
    _: KW_ONLY
    primary: Annotated[str | None, _PRIMARY] = None
    rescore: Annotated[bool, _switch("If the runs were scored differently, score them alike first.")] = False
    pairwise: Annotated[bool, _switch("Have an LLM choose between the answers; needs no reference.")] = False


@dataclass(frozen=True, repr=False)
class GateConfig(Config):
    """`chidu gate` and `gate`."""

    run: Annotated[Any, _argument("NAME", "The run's name.")]
    _: KW_ONLY
    minimums: Annotated[
        Mapping[str, float] | None, Option("METRIC=VALUE", "The lowest mean allowed.", NUMBERS, flag="--min")
    ] = None
    baseline: Annotated[Any, Option("NAME|FILE.json", "Fail on a significant drop from this run.")] = None
    primary: Annotated[str | None, _PRIMARY] = None
    max_regressions: Annotated[
        int | None, Option("N", "The most cases that may regress, on any metric.", limits=(0, 1e9))
    ] = None
    max_failed: Annotated[int, Option("N", "The most scores that may have failed.", limits=(0, 1e9))] = 0
    allow_partial: Annotated[bool, Option(None, "Let a run of only some of the cases pass, as after pytest -k.")] = (
        False
    )


@dataclass(frozen=True, repr=False)
class CheckConfig(RemoteConfig, DataConfig):
    """`chidu dataset check` and `check_dataset`."""

    data: Annotated[Any, Option("[DATA]", "A file, or a stored NAME[@VERSION].", is_argument=True)] = None
    _: KW_ONLY
    chunks: Annotated[Any, Option("FILE", "Your app's chunks, to check relevant ids against.", in_file=False)] = None


@dataclass(frozen=True, repr=False)
class ImportConfig(DataConfig):
    """`chidu dataset import`."""

    data: Annotated[str, _argument("FILE", "CSV, TSV, XLSX, JSON, JSONL or YAML.")]
    _: KW_ONLY
    name: Annotated[str | None, Option("NAME", "[default: the file's, less its suffix]", in_file=False)] = None
    replace: Annotated[bool, _switch("Store just the file, undoing edits that it does not have.")] = False


@dataclass(frozen=True, repr=False)
class GenerateConfig(JobConfig):
    """`chidu dataset generate` and `generate_dataset`."""

    documents: Annotated[
        Any,
        Option(
            "DOCS...",
            "Markdown, text, PDF or Word files, folders of them, or a file of your app's chunks.",
            ValueType(TEXTS.description, (), list[Path]),
            is_argument=True,
            in_file=False,
        ),
    ]
    _: KW_ONLY
    cases: Annotated[int, Option("N", "How many to write.", in_file=False, limits=(1, 10_000))] = 30
    kinds: Annotated[
        str | Iterable[str] | None,
        Option("A,B", "Of direct, reworded, two-chunk and unanswerable. [default: all]", in_file=False),
    ] = None
    output: Annotated[
        PathLike | None, Option("FILE", "CSV, TSV, XLSX, JSON, JSONL or YAML.", flag="--output -o", in_file=False)
    ] = None
    name: Annotated[str | None, Option("NAME", "Store the cases as this dataset.", in_file=False)] = None
    save_chunks: Annotated[
        PathLike | None,
        Option("FILE.jsonl", "Write the chunks for your app to index, and use their ids.", in_file=False),
    ] = None
    replace: Annotated[bool, _switch("Overwrite a file or dataset even if cases or edits are lost.")] = False
    fresh: Annotated[bool, _switch("Ask afresh, setting stored replies aside.")] = False
    # The file's `encoding` is that of the question set, not of the documents.
    encoding: Annotated[str | None, Option("NAME", _ENCODING_HELP, in_file=False)] = None


@dataclass(frozen=True, kw_only=True, repr=False)
class ServeConfig(PricesConfig, JudgeConfig):
    """`chidu serve`."""

    host: Annotated[str, Option("H", "Any but loopback needs a login or a key.", in_file=False)] = "127.0.0.1"
    port: Annotated[int, Option("P", "0 takes a free one.", in_file=False, limits=(0, 65_535))] = 4318
    allow_hosts: Annotated[
        Sequence[str], Option("NAME", "Another name by which it is reached.", TEXTS, flag="--allow-host", in_file=False)
    ] = ()
    retention_days: Annotated[
        float | None, Option("N", "Prune older traces. [default: keep them all]", limits=(1e-6, 1e9))
    ] = None
    concurrency: Annotated[int, Option("N", "Calls in flight to the judge, for each rule.", limits=(1, 1000))] = 8
    metrics: Annotated[
        Any, Option("FILE.py:NAME,...", "Your own metrics and rubrics, for rules to use.", NAMES, in_file=False)
    ] = None
    destinations: Annotated[
        Mapping[str, str] | None,
        Option("NAME=URL", "Where alerts go, as an Apprise URL. It may hold ${VARIABLE}.", HEADERS, flag="--notify"),
    ] = None
    public_url: Annotated[str | None, Option("URL", "What the links in alerts start with. [default: its address]")] = (
        None
    )
    alert_questions: Annotated[bool, _switch("Quote three failing questions in an alert.")] = False
    timezone: Annotated[str | None, Option("NAME", "The team's, such as Asia/Shanghai. [default: the machine's]")] = (
        None
    )

    @property
    def address(self) -> str:
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"


_for_once = functools.partial(Option, in_file=False)


@dataclass(frozen=True, repr=False)
class AlignConfig(JobConfig):
    """`chidu judge align`."""

    runs: Annotated[
        Sequence[str] | None,
        _for_once("[RUN]...", "Learn from these runs' labels. [default: all in the store]", TEXTS, is_argument=True),
    ] = None
    _: KW_ONLY
    name: Annotated[str, _for_once("NAME", "Names the judge. A name that exists gets a new version.")]
    labels: Annotated[str | None, _for_once("FILE", "Learn from this file of labelled answers instead.")] = None
    label_column: Annotated[str | None, _for_once("NAME", "[default: label, or 标注]")] = None
    columns: Annotated[
        Mapping[str, str] | None, _for_once("FIELD=COLUMN", "As for `chidu run`.", PAIRS, flag="--column")
    ] = None
    sheet: Annotated[Sequence[str] | None, _for_once("NAME", "As for `chidu run`.", TEXTS)] = None
    metric: Annotated[str | None, _for_once("NAME", "correctness or faithfulness. [default: each with labels]")] = None
    glossary: Annotated[str | None, _for_once("FILE", "Lines of terms that mean the same, as in a = b.")] = None
    prompt_tokens: Annotated[
        int, _for_once("N", "The most that examples may add to an LLM's prompt.", limits=(300, 100_000))
    ] = 1500
    output: Annotated[str | None, _for_once("FILE.json", "Also write the judge to a file.", flag="--output -o")] = None


def _of_versus(metavar: str, flag: str, kind: ValueType | None = None, own_flag: str | None = None) -> Option:
    return Option(metavar, f"As {flag}, for the --versus judge.", kind, flag=own_flag, in_file=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class CalibrateConfig(JobConfig):
    """`chidu judge calibrate`. Each option is the first judge's of the same name, for the second."""

    versus_base_url: Annotated[str | None, _of_versus("URL", "--judge-base-url")] = None
    versus_extra_body: Annotated[Mapping[str, Any] | None, _of_versus("JSON", "--judge-extra-body", JSON)] = None
    versus_headers: Annotated[
        Mapping[str, str] | None, _of_versus("NAME=VALUE", "--judge-header", HEADERS, "--versus-header")
    ] = None
    versus_prompts: Annotated[PathLike | None, _of_versus("FOLDER", "--judge-prompts")] = None
    versus_cascade: Annotated[float | None, _of_versus("RATE", "--judge-cascade")] = None
    versus_attempts: Annotated[int | None, _of_versus("N", "--judge-attempts")] = None
    versus_timeout: Annotated[float | None, _of_versus("SECONDS", "--judge-timeout")] = None
    versus_requests_per_minute: Annotated[float | None, _of_versus("N", "--requests-per-minute")] = None
    versus_tokens_per_minute: Annotated[float | None, _of_versus("N", "--tokens-per-minute")] = None
    versus_input_price: Annotated[float | None, _of_versus("PRICE", "--input-price")] = None
    versus_output_price: Annotated[float | None, _of_versus("PRICE", "--output-price")] = None
    versus_cached_price: Annotated[float | None, _of_versus("PRICE", "--cached-price")] = None
    versus_currency: Annotated[str | None, _of_versus("CNY|USD", "--currency")] = None


def with_options(config: Callable[P, C], function: Callable[[C], T], name: str) -> Callable[P, T]:
    """The public form of a function that takes a configuration: it takes that configuration's fields as arguments."""
    signature = inspect.signature(config)

    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:  # Python's own message would name the configuration's class.
            raise TypeError(f"{name}(): {error}") from None
        return function(config(*args, **kwargs))

    async def call_async(*args: P.args, **kwargs: P.kwargs) -> Any:
        return await call(*args, **kwargs)

    public: Any = call_async if inspect.iscoroutinefunction(function) else call
    parameters = [
        it.replace(annotation=getattr(it.annotation, "__origin__", it.annotation))
        for it in signature.parameters.values()
    ]
    public.__signature__ = inspect.signature(function).replace(parameters=parameters)
    public.__name__, public.__qualname__, public.__doc__, public.__module__ = name, name, function.__doc__, "chidu"
    return public  # type: ignore[no-any-return]


def choose_language(wanted: str | None) -> Language:
    """The language named, else CHIDU_LANG, else the locale's."""
    if wanted := wanted or os.environ.get("CHIDU_LANG"):
        code = wanted.lower().replace("-", "_").partition("_")[0]
        if code not in ("en", "zh"):
            raise ChiduError(
                Phrase(f"Reports come in en or zh, not {wanted!r}.", f"报告语言只能是 en 或 zh，不能是 {wanted!r}。")
            )
        return "zh" if code == "zh" else "en"
    settings = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    setting = next(filter(None, settings), None) or locale.getlocale()[0] or ""  # Windows sets no variable.
    return "zh" if setting.lower().startswith(("zh", "chinese")) else "en"
