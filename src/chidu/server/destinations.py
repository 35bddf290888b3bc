"""Send a message through Apprise to a destination that was named when the server started."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.store.database import check_name
from chidu.utils.secrets import remember_secrets, with_variables

if TYPE_CHECKING:
    from apprise import Apprise

_UNREADABLE = Phrase(
    "The destination {name!r} is no URL that Apprise can use. Write one such as dingtalk://TOKEN, feishu://TOKEN, "
    "wecombot://KEY, slack://A/B/C, mailtos://… or, for a webhook, jsons://HOST/PATH.",
    "接收方 {name!r} 不是 Apprise 能使用的 URL。请写成 dingtalk://TOKEN、feishu://TOKEN、wecombot://KEY、"
    "slack://A/B/C、mailtos://… 等形式；webhook 请用 jsons://HOST/PATH。",
)
_NEEDS_A_NAME = Phrase(
    "Give each destination a name, as in --notify ops=dingtalk://TOKEN.",
    "请为每个接收方起名，例如 --notify ops=dingtalk://TOKEN。",
)


class Destinations:
    """A URL holds a token, so none is ever stored, logged or shown."""

    def __init__(self, urls: Mapping[str, str]) -> None:
        self._senders = {name: _sender(name, url) for name, url in urls.items()}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._senders)

    def send(self, name: str, title: str, body: str, is_good_news: bool) -> bool:
        from apprise import NotifyFormat, NotifyType

        kind = NotifyType.SUCCESS if is_good_news else NotifyType.FAILURE
        return bool(self._senders[name].notify(body, title, kind, body_format=NotifyFormat.TEXT))


def _sender(name: str, written: str) -> "Apprise":
    from apprise import Apprise, AppriseAsset  # Slow to import.

    if "://" in name:  # A URL without a name was split at an = of its own.
        raise ChiduError(_NEEDS_A_NAME)
    check_name(name)
    logging.getLogger("apprise").disabled = True  # Its messages quote URLs and replies.
    remember_secrets([url := with_variables(written, f"The destination {name!r}")])
    sender = Apprise(
        asset=AppriseAsset(app_id="chidu", app_desc="chidu", app_url="", image_url_mask="", image_url_logo="")
    )
    if not sender.add([url]):
        raise ChiduError(_UNREADABLE.fill(name=name))
    return sender
