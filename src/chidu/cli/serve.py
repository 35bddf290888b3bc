"""chidu serve"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.core.errors import ChiduError
from chidu.core.extras import missing_extra
from chidu.core.language import Phrase

if TYPE_CHECKING:
    from chidu.store import Store

_ADDRESSES = (
    "\n  OTLP       {url}/v1/traces\n  LangSmith  LANGSMITH_ENDPOINT={url}/langsmith"
    "\n  chidu      CHIDU_SERVER={url}\n  API        {url}/api/v1/docs"
)
_READY = Phrase(
    "chidu is at {url}, with its store at {store}" + _ADDRESSES,
    "chidu 已在 {url} 启动，数据保存在 {store}" + _ADDRESSES,
)
_NO_USERS = Phrase(
    "From elsewhere it needs a login, and there is no user yet. Add one with `chidu user add NAME`.",
    "从别处访问需要登录，但还没有用户。请用 `chidu user add NAME` 添加。",
)


@contextlib.contextmanager
def server_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise ChiduError(missing_extra(what, "server")) from None


def serve(
    *,
    host: Annotated[str, typer.Option(metavar="H", help="Any but loopback needs a login or a key.")] = "127.0.0.1",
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
    """Serve the workbench, take traces from any language, and score them by the online rules, with this judge."""
    from chidu.report.locale import choose_language

    with server_extra("chidu serve"):
        import python_multipart  # noqa: F401 - an app's own FastAPI may lack it, and would raise a RuntimeError

        from chidu.server import app, guard, serving

    def new_judge() -> Any:
        from chidu.judges.choice import choose_judge

        return choose_judge(judging.chosen())

    if retention_days is not None and not retention_days > 0:
        raise ChiduError("--retention-days must be more than 0. Leave it out to keep every trace.")
    if concurrency < 1:
        raise ChiduError("--concurrency must be 1 or more.")
    if judging != JudgeOptions():
        new_judge()  # A slip in its settings is reported now, not at the first trace.
    language, on_loopback = choose_language(lang), guard.is_loopback(host)

    def announce(url: str, store: "Store") -> None:
        print(_READY.say(language, url=url, store=store.database.label), flush=True)
        if (allow_hosts or not on_loopback) and not store.accounts.has_users():
            print(_NO_USERS.say(language), flush=True)

    hosts = [host, *(allow_hosts or ())]
    serving.serve(
        host, port, db, app.Settings(new_judge, concurrency, retention_days, hosts, on_loopback, language), announce
    )
