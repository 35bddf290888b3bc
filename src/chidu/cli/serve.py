"""chidu serve"""

import os
from typing import Annotated, Any

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase

_READY = Phrase(
    "chidu is at {url}, with its store at {store}\n  OTLP       {url}/v1/traces\n"
    "  LangSmith  LANGSMITH_ENDPOINT={url}/langsmith\n  chidu      CHIDU_SERVER={url}\n  API        {url}/api/v1/docs",
    "chidu 已在 {url} 启动，数据保存在 {store}\n  OTLP       {url}/v1/traces\n"
    "  LangSmith  LANGSMITH_ENDPOINT={url}/langsmith\n  chidu      CHIDU_SERVER={url}\n  API        {url}/api/v1/docs",
)


def serve(
    *,
    host: Annotated[str, typer.Option(metavar="H", help="Any but loopback needs CHIDU_SERVER_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="P", help="0 takes a free one.")] = 4318,
    allow_hosts: Annotated[
        list[str] | None, typer.Option("--allow-host", metavar="NAME", help="Another name by which it is reached.")
    ] = None,
    retention_days: Annotated[
        float | None, typer.Option(metavar="N", help="Prune older traces. [default: keep them all]")
    ] = None,
    judging: JudgeOptions,
    concurrency: options.Concurrency = 8,
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Take traces from any language, and score them by the online rules, with this judge."""
    from chidu.report.locale import choose_language

    try:
        from chidu.server import app, serving
    except ModuleNotFoundError as error:
        raise ChiduError(f'The server needs {error.name}. In chidu\'s folder, run: pip install ".[server]"') from None

    def new_judge() -> Any:
        from chidu.judges.choice import choose_judge

        return choose_judge(judging.chosen())

    if retention_days is not None and not retention_days > 0:
        raise ChiduError("--retention-days must be more than 0. Leave it out to keep every trace.")
    if concurrency < 1:
        raise ChiduError("--concurrency must be 1 or more.")
    if judging != JudgeOptions():
        new_judge()  # A slip in its settings is reported now, not at the first trace.
    language, key = choose_language(lang), os.environ.get("CHIDU_SERVER_KEY", "").strip() or None
    settings = app.Settings(new_judge, concurrency, retention_days, [host, *(allow_hosts or ())], key)
    serving.serve(
        host,
        port,
        db,
        settings,
        lambda url, it: print(_READY.say(language, url=url, store=it.database.label), flush=True),
    )
