"""Sending a stored run, with its traces, to a chidu server."""

import json
import os
import ssl
from collections.abc import Iterator
from urllib.parse import urlencode

from chidu.analysis.run import StoredRun
from chidu.core.archive import FORMAT, LARGEST_PUSH, VERSION, Archive, ArchivedTrial
from chidu.core.errors import ChiduError
from chidu.core.span import Batch
from chidu.online.destinations import Server, StatusError, server_at
from chidu.store import Store
from chidu.store.location import Db

_SPANS_A_REQUEST, _CHARACTERS_A_REQUEST, _REPLY_SECONDS = 2000, 8_000_000, 600


def push(name: str, server_url: str | None, new_name: str | None, replace: bool, db: Db) -> str:
    """Gives the address of the run's page."""
    if not (server_url := server_url or os.environ.get("CHIDU_SERVER")):
        raise ChiduError("Name the server with --server or CHIDU_SERVER, and put an editor's key in CHIDU_API_KEY.")
    server = server_at(server_url)
    with Store(db) as store:
        archive = _archive(StoredRun.named(store, name), new_name or name)
        if len(content := archive.to_json().encode()) > LARGEST_PUSH:
            raise ChiduError(f"The run takes {len(content) >> 20} MiB, and a server accepts {LARGEST_PUSH >> 20}.")
        _send(server, f"/api/v1/runs?{urlencode({'replace': replace})}", content)
        for batch in _traces(store, archive):
            _send(server, Server.INGEST, Server.packed(batch))
    return f"{server.url}/run?{urlencode({'name': archive.name})}"


def _archive(run: StoredRun, name: str) -> Archive:
    if missing := run.store.experiments.progress(run.experiment).missing_scores:
        raise ChiduError(f"The run {run.experiment.name!r} lacks {missing} score(s). Finish it first.")
    as_stored = StoredRun(run.store, run.experiment.model_copy(update={"answers_are_references": False}))
    trials = [
        ArchivedTrial.of(slot, slot.trial).model_copy(update={"trace_id": slot.trial.trace_id})
        for slot in as_stored.slots()
        if slot.trial
    ]
    experiment = run.experiment.without_local_paths()
    return Archive(
        format=FORMAT, version=VERSION, name=name, experiment=experiment, spend=run.spend, trials=tuple(trials)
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


def _send(server: Server, path: str, content: bytes) -> None:
    try:
        server.post(path, content, _REPLY_SECONDS)
    except StatusError as error:
        advice = " Put an editor's key in CHIDU_API_KEY." if error.status in (401, 403) else ""
        raise ChiduError(f"Cannot push to {server.url}: {_in_the_servers_words(error)}{advice}") from None
    except OSError as error:
        untrusted = isinstance(getattr(error, "reason", error), ssl.SSLCertVerificationError)
        advice = " If the certificate is your own, name it in SSL_CERT_FILE." if untrusted else ""
        raise ChiduError(f"Cannot push to {server.url}: {error}{advice}") from None


def _in_the_servers_words(error: StatusError) -> str:
    try:
        return f"HTTP {error.status}: {json.loads(error.body)['detail']}"
    except (ValueError, LookupError, TypeError):  # A proxy's own page.
        return str(error)
