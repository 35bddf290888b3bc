"""Send a stored run, with its traces, to a chidu server."""

import os
from collections.abc import Iterator
from urllib.parse import urlencode

from chidu.analysis.run import StoredRun
from chidu.config.loading import read_config_file
from chidu.datasets.writing import FORMAT
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.trace import Batch
from chidu.runner.remote import failure
from chidu.store import Store
from chidu.store.baselines import LARGEST_PUSH, VERSION, Archive, ArchivedTrial
from chidu.store.database import Db
from chidu.tracing.exporter import RemoteServer, ServerStatusError, server_at

_SPANS_A_REQUEST, _CHARACTERS_A_REQUEST, _REPLY_SECONDS = 2000, 8_000_000, 600
_CANNOT_PUSH = Phrase("Cannot push to {url}: {cause}", "无法推送到 {url}：{cause}")
_NEEDS_A_KEY = Phrase("Put an editor's key in CHIDU_API_KEY.", "请把 editor 角色的密钥放在 CHIDU_API_KEY 中。")


def push(name: str, server_url: str | None, new_name: str | None, replace: bool, db: Db) -> str:
    """Send a run to a server, and return the address of its page there."""
    if not (server_url := server_url or read_config_file().get("server") or os.environ.get("CHIDU_SERVER")):
        raise ChiduError(
            Phrase(
                "Name the server with --server or CHIDU_SERVER, and put an editor's key in CHIDU_API_KEY.",
                "请用 --server 或 CHIDU_SERVER 指定服务器，并把 editor 角色的密钥放在 CHIDU_API_KEY 中。",
            )
        )
    server = server_at(server_url)
    with Store(db) as store:
        archive = _archive(StoredRun.named(store, name), new_name or name)
        if len(content := archive.to_json().encode()) > LARGEST_PUSH:
            raise ChiduError(
                Phrase(
                    f"The run takes {len(content) >> 20} MiB, and a server accepts {LARGEST_PUSH >> 20}.",
                    f"这次运行有 {len(content) >> 20} MiB，而服务器最多接受 {LARGEST_PUSH >> 20} MiB。",
                )
            )
        _send(server, f"/api/v1/runs?{urlencode({'replace': replace})}", content)
        for batch in _traces(store, archive):
            _send(server, RemoteServer.INGEST, RemoteServer.packed(batch))
    return f"{server.url}/run?{urlencode({'name': archive.name})}"


def _archive(run: StoredRun, name: str) -> Archive:
    if missing := run.store.runs.progress(run.info).missing_scores:
        raise ChiduError(
            Phrase(
                f"The run {run.info.name!r} lacks {missing} score(s). Finish it first.",
                f"运行 {run.info.name!r} 还缺 {missing} 个评分。请先把它跑完。",
            )
        )
    as_stored = StoredRun(run.store, run.info.model_copy(update={"answers_are_references": False}))
    trials = [
        ArchivedTrial.of(record, record.trial).model_copy(update={"trace_id": record.trial.trace_id})
        for record in as_stored.trial_records()
        if record.trial
    ]
    info = run.info.portable()
    return Archive(
        format=FORMAT,
        version=VERSION,
        name=name,
        experiment=info,
        spend=run.spend,
        labelling=run.labelling(),
        trials=tuple(trials),
    )


def _traces(store: Store, archive: Archive) -> Iterator[Batch]:
    batch, size = Batch(), 0
    for span in (span for it in archive.trials if it.trace_id for span in store.traces.spans_of(it.trace_id)):
        batch.spans.append(span)
        if (size := size + len(span.to_json())) > _CHARACTERS_A_REQUEST or len(batch.spans) >= _SPANS_A_REQUEST:
            yield batch
            batch, size = Batch(), 0
    if batch.spans:
        yield batch


def _send(server: RemoteServer, path: str, content: bytes) -> None:
    try:
        server.post(path, content, _REPLY_SECONDS)
    except (ServerStatusError, OSError) as error:
        raise ChiduError(_CANNOT_PUSH.fill(url=server.url, cause=failure(server, error, _NEEDS_A_KEY))) from None
