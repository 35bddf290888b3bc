"""Read a dataset from the team's server, and explain a request to it that failed."""

import difflib
import json
import ssl
from typing import TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel, ValidationError

from chidu.errors import ChiduError, NotFoundError
from chidu.i18n import Phrase, first_few
from chidu.models.case import Case
from chidu.store.baselines import LARGEST_PUSH
from chidu.store.database import check_name
from chidu.store.datasets import name_and_number
from chidu.tracing.exporter import RemoteServer, ServerStatusError
from chidu.utils.threads import blocking

Reply = TypeVar("Reply", bound=BaseModel)

_REPLY_SECONDS = 120
_CANNOT_READ = Phrase("Cannot read {dataset} from {url}: {cause}", "无法从 {url} 读取 {dataset}：{cause}")
_NEEDS_A_KEY = Phrase(
    "Put a viewer's or an editor's key in CHIDU_API_KEY.", "请把 viewer 或 editor 角色的密钥放在 CHIDU_API_KEY 中。"
)
_OWN_CERTIFICATE = Phrase(
    "If the certificate is your own, name it in SSL_CERT_FILE.", "如果是自签证书，请用 SSL_CERT_FILE 指定它。"
)
_UNREACHED = Phrase("Check the address, and that the server is running.", "请检查地址，并确认服务器正在运行。")
_REDIRECTED = Phrase(
    "The key is never sent on across a redirect. Give the final address, which may start with https.",
    "密钥不会随重定向转发。请使用最终的地址（可能以 https 开头）。",
)
_NOT_CHIDU = Phrase(
    "the reply is not that of a chidu server. Give the address of the workbench's home page, "
    "and upgrade the server if it is older than this chidu.",
    "收到的不是 chidu 服务器的回复。请使用工作台首页的地址；如果服务器的版本比本机旧，请先升级。",
)
_NEWER = Phrase(
    "its cases have a field that this chidu does not know. Upgrade chidu here.",
    "其中的用例含有本机 chidu 不认识的字段。请升级本机的 chidu。",
)
_NO_DATASET = Phrase("it has no such dataset. It has: {names}.", "服务器上没有这个数据集。现有的数据集：{names}。")
_NO_VERSION = Phrase("it has no such version. The latest is {latest}.", "没有这个版本，最新版本是 {latest}。")


class ListedDataset(BaseModel):
    name: str
    version: int
    size: int


class DatasetList(BaseModel):
    items: list[ListedDataset]


class DatasetCases(BaseModel):
    name: str
    version: int
    answers_may_be_references: bool
    cases: list[Case]


def fetch_dataset(server: RemoteServer, reference: str) -> DatasetCases:
    """Get NAME[@VERSION]. The server is asked every time, so a copy can never be stale."""
    name, _ = name_and_number(reference)
    check_name(name)
    try:
        try:
            return _get(server, f"/api/v1/datasets/cases?{urlencode({'name': reference})}", DatasetCases)
        except NotFoundError:
            latest = {it.name: it.version for it in _get(server, "/api/v1/datasets", DatasetList).items}
        if name in latest:
            raise ChiduError(_NO_VERSION.fill(latest=f"{name}@{latest[name]}"))
        nearest_first = sorted(latest, key=lambda it: -difflib.SequenceMatcher(None, name, it).ratio())
        raise ChiduError(_NO_DATASET.fill(names=first_few(nearest_first) or "-"))
    except ChiduError as error:
        raise ChiduError(_CANNOT_READ.fill(dataset=reference, url=server.url, cause=error.phrase)) from None


def _get(server: RemoteServer, path: str, shape: type[Reply]) -> Reply:
    try:
        return shape.model_validate_json(blocking(server.get)(path, _REPLY_SECONDS, LARGEST_PUSH))
    except ValidationError as error:
        raise ChiduError(_NEWER if error.errors()[0]["type"] == "extra_forbidden" else _NOT_CHIDU) from None
    except (ServerStatusError, OSError) as error:
        if isinstance(error, ServerStatusError) and error.status == 404:
            raise NotFoundError(_NOT_CHIDU) from None
        raise ChiduError(failure(server, error, _NEEDS_A_KEY)) from None


def failure(server: RemoteServer, error: ServerStatusError | OSError, needs_a_key: Phrase) -> Phrase:
    """The cause and its remedy. A proxy's page may repeat the request's headers, so the key is hidden."""
    advice: Phrase | None
    if isinstance(error, ServerStatusError):
        cause = _in_the_servers_words(error)
        advice = needs_a_key if error.status in (401, 403) else _REDIRECTED if 300 <= error.status < 400 else None
    else:
        cause = f"{error}."
        advice = _OWN_CERTIFICATE if isinstance(error.__cause__, ssl.CertificateError) else _UNREACHED
    cause = (cause.replace(server.key, "…") if server.key else cause).strip()
    return Phrase(f"{cause} {advice.en}", f"{cause} {advice.zh}") if advice else Phrase(cause, cause)


def _in_the_servers_words(error: ServerStatusError) -> str:
    try:
        return f"HTTP {error.status}: {json.loads(error.body)['detail']}"
    except (ValueError, LookupError, TypeError):  # A proxy's own page.
        return str(error)
