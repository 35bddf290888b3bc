"""The background worker that opens and ends alerts, and sends their messages."""

import asyncio
import functools
import time
from collections.abc import Callable

from starlette.datastructures import QueryParams

from chidu.analysis.watching import ended, is_still_watched, look_at
from chidu.config import ServeConfig
from chidu.i18n import Phrase
from chidu.models.rule import Alert, ServerSettings
from chidu.report import alert_view, figures
from chidu.server.destinations import Destinations
from chidu.server.prometheus import Counters
from chidu.server.web.rendering import url
from chidu.server.web.traces import query_of
from chidu.store import Store
from chidu.tracing.exporter import drops

LOOK_SECONDS, SEND_SECONDS = 15.0, 5.0
_QUOTED, _LONGEST_QUOTE = 3, 100

_RULE = Phrase("Rule: {name}", "规则：{name}")
_TRACES, _TOPICS = Phrase("Traces: {link}", "链路：{link}"), Phrase("Topics: {link}", "主题：{link}")


async def _repeat(work: Callable[[], None], seconds: float) -> None:
    while True:
        try:
            await asyncio.to_thread(work)
        except Exception as error:  # The store may be busy or full for a while.
            drops.warn("alerts", "cannot check or send alerts for now: %s", error)
        await asyncio.sleep(seconds)


class AlertWorker:
    def __init__(self, store: Store, config: ServeConfig, destinations: Destinations, counters: Counters) -> None:
        self._store, self._config, self._destinations, self._counters = store, config, destinations, counters
        self._zone = ServerSettings(timezone=config.timezone).zone

    async def run(self) -> None:
        """Each destination has a task of its own, so that one which hangs holds up no other."""
        senders = (_repeat(functools.partial(self._send, it), SEND_SECONDS) for it in self._destinations.names)
        await asyncio.gather(_repeat(self._look, LOOK_SECONDS), *senders)

    def _look(self) -> None:
        store = self._store
        if any(rule.watch for rule, _ in store.rules.all()) or store.alerts.open():
            with store.database.turn_at("alerts") as ours:
                if ours:
                    self._open_and_end()
        self._counters.looked_at.set_to_current_time()

    def _open_and_end(self) -> None:
        store = self._store
        rules = {rule.name: rule for rule, _ in store.rules.all() if rule.watch}
        for alert in store.alerts.open():
            if not is_still_watched(alert, rules.get(alert.rule)):
                store.alerts.end(ended(alert, "dropped", time.time()))
        for rule in rules.values():
            look = look_at(store, rule)
            for alert in look.ended:
                store.alerts.end(alert)
            for alert in look.opened:
                store.alerts.add(alert, rule.notify or self._destinations.names)

    def _send(self, name: str) -> None:
        alerts = self._store.alerts
        if not alerts.due([name]):
            return
        with self._store.database.turn_at(f"alerts to {name}") as ours:
            for alert, delivery in alerts.due([name]) if ours else ():
                title, body = self._message(alert, delivery.is_ending)
                was_sent = self._destinations.send(name, title, body, delivery.is_ending and alert.ending == "cleared")
                alerts.note_attempt(delivery, was_sent)
                if not was_sent:
                    drops.warn(f"destination {name}", "could not send an alert to %r, and will try again", name)

    def _message(self, alert: Alert, is_ending: bool) -> tuple[str, str]:
        config, language, zone = self._config, self._config.language, self._zone
        base = (config.public_url or config.address).rstrip("/")
        title, search = alert_view.title_of(alert, language), url("/traces", **alert_view.search_for(alert))
        if is_ending and alert.ending:
            title = f"[{alert_view.ENDINGS[alert.ending].say(language)}] {title}"
        lines = [(alert_view.how_it_ended if is_ending else alert_view.what_happened)(alert, language, zone)]
        if config.alert_questions and alert.change and not is_ending:
            found = self._store.traces.search(query_of(QueryParams(search.partition("?")[2]), 0, _QUOTED)).items
            lines += [f"- {figures.one_line(it.question, _LONGEST_QUOTE)}" for it in found]
        lines += [_RULE.say(language, name=alert.rule), _TRACES.say(language, link=base + search)]
        if topics := alert_view.topics_for(alert):
            lines.append(_TOPICS.say(language, link=base + url("/topics", **topics)))
        return f"chidu {title}", "\n".join(lines)
