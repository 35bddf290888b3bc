"""Refusing cases of which the request would silently leave something out."""

from collections.abc import Iterable

from chidu.core.case import Case
from chidu.core.errors import ChiduError
from chidu.targets.http.settings import HttpTarget
from chidu.targets.http.template import CARRY_HISTORY, METADATA, placeholders_in


class Suitability:
    def __init__(self, settings: HttpTarget) -> None:
        self._used = placeholders_in(settings.request)
        form, own = settings.format, settings.request
        by_itself = form.history_fields and form.history_fields.isdisjoint(own or ()) if form.is_preset else own is None
        self._takes_history = bool(by_itself or self._used & CARRY_HISTORY)
        self._follows_conversations = self._takes_history or form.keeps_conversations or "conversation_id" in self._used

    def check_case(self, case: Case) -> None:
        if case.history and not self._takes_history:
            raise ChiduError(
                f"The case {case.id!r} has a recorded history, which this target's request has no place for. "
                'Write the questions as `turns` for the app to answer, or give the request "{{history}}".'
            )
        if case.script and not self._follows_conversations:
            raise ChiduError(
                f"The case {case.id!r} has several turns, but the request sends one question alone. "
                'Give it "{{history}}", "{{messages}}" or "{{conversation_id}}".'
            )

    def check(self, cases: Iterable[Case]) -> None:
        columns: set[str] = set()
        for case in cases:
            self.check_case(case)
            columns.update(case.metadata)
        wanted = {name.removeprefix(METADATA) for name in self._used if name.startswith(METADATA)}
        if missing := wanted - columns:
            raise ChiduError(
                f"The request asks for {{{{{METADATA}{min(missing)}}}}}, which no case has. "
                f"Their metadata is: {', '.join(sorted(columns)) or 'none'}."
            )
