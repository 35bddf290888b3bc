"""Check what a server is started with, so that a mistake stops it before the first trace or alert."""

import re
import zoneinfo
from collections.abc import Mapping

from chidu.config import ServeConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.factory import create_judge
from chidu.metrics.base import Metric
from chidu.metrics.registry import check_supported
from chidu.models.rule import ServerSettings
from chidu.server.destinations import Destinations

_NOT_A_URL = Phrase(
    "--public-url is like https://chidu.example.com.", "--public-url 应形如 https://chidu.example.com。"
)
_NO_SUCH_ZONE = Phrase(
    "There is no time zone {name!r:.80}. Name one such as Asia/Shanghai or UTC.",
    "没有时区 {name!r:.80}。请写成 Asia/Shanghai 或 UTC 这样的名称。",
)


def settings_of(config: ServeConfig, metrics: Mapping[str, Metric], destinations: Destinations) -> ServerSettings:
    if config.timezone is not None and config.timezone not in zoneinfo.available_timezones():
        raise ChiduError(_NO_SUCH_ZONE.fill(name=config.timezone))
    if config.public_url and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", config.public_url):
        raise ChiduError(_NOT_A_URL)
    if own := [it for it in metrics.values() if it.needs and not it.builtin]:
        check_supported(own, create_judge(config))
    return ServerSettings(timezone=config.timezone, metrics=tuple(metrics), destinations=destinations.names)
