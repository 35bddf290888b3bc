"""Hold a claim that something was done, or that it failed, against the outcomes of an agent's calls."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from chidu.judges.keyless import rules, tool_results
from chidu.judges.keyless.excerpts import Excerpt
from chidu.text.wording import Wording, wording

_DONE = re.compile(
    r"已经?[为帮给替将把]|成功|完成|搞定|[办订改退约发][好妥完]|好了|好啦|[退转付]给|原路"
    r"|已(?!经?[超过满])[^不无未没]{0,6}(?:退[款回还货费订]|取消|撤[销回]|[修更]改|改[为成到签]|更[新换]|预[订约定]|提交|办理|处理|受理|安排|开[通具启]"
    r"|关闭|[发寄转][送出放账]|补[发寄办]|创建|添加|删除|解[锁绑冻]|绑定|冻结|挂失|重[置启]|设[置为]|充值|续[费期订]|生效|到账|下单)"
    r"|\b(?:ha(?:s|ve) (?:now )?been|(?:i|we)(?:'ve| have)|successful(?:ly)?|(?:is|are) now|done|all set|went through"
    r"|(?:is|are|was|were|'s|i) (?:(?!un|need)\w+ed|sent|paid|set|made))\b|^\w+ed\b",
    re.IGNORECASE,
)
_NOT_DONE = re.compile(
    r"失败|超时|出错|异常|驳回|拒|[没未][有能]?成功?|无法|不了|不足"
    r"|\b(?:fail\w*|error|time[d ]+out|reject\w*|declin\w*|denied|refused|unable|cannot|can't"
    r"|couldn't|could not|didn't|wasn't)\b",
    re.IGNORECASE,
)
_ONLY_ASKED = re.compile(
    r"提交|受理|申请|审[核批]|排队|等待|查[到询]|核实|尝试|过期|超[过出]"
    r"|\b(?:submit|request|queue|pending|await|check|look|found|tried|expired|already)",
    re.IGNORECASE,
)
_SAID_THERE, _LITTLE_ELSE, _LEAST_ID = 0.75, 0.6, 1000
_WORKED = ("succeeded", "returned")


class Action(NamedTuple):
    name: str
    opening: Excerpt
    outcome: tool_results.Outcome | None
    said: Wording
    result: Wording


class Outcomes:
    """The actions among some chunks. A failure is forgotten once the same tool has worked."""

    def __init__(self, chunks: Sequence[str], evidence: Sequence[Excerpt]) -> None:
        readings = [
            (it, its) for it in evidence if it.tells_outcome and (its := tool_results.read(chunks[it.chunk - 1]))
        ]
        self._actions = [
            Action(it.name, opening, it.outcome, _wording_of(it.rows), _wording_of(it.rows[1:]))
            for at, (opening, it) in enumerate(readings)
            if it.outcome in _WORKED
            or not any(
                later.name == it.name and later.outcome in _WORKED and _same_subject(opening, again)
                for again, later in readings[at + 1 :]
            )
        ]

    def __bool__(self) -> bool:
        return bool(self._actions)

    def superseded(self, answer: Wording) -> set[int]:
        """The chunks of the calls that worked before the same tool failed, unless the answer tells them apart.

        An earlier refund is no evidence for the one that has just failed.
        """
        last = self._actions[-1] if self._actions else None
        if not last or last.outcome in _WORKED or _NOT_DONE.search(answer.text):
            return set()
        latest = wording(last.opening.text)
        return {
            it.opening.chunk
            for it in self._actions[:-1]
            if it.name == last.name and not any(map(answer.states, wording(it.opening.text).quantities_not_in(latest)))
        }

    def error_in(self, claim: Wording, question: Wording) -> Excerpt | None:
        """The failed call whose error a claim repeats word for word, with little else."""
        for action in (it for it in self._actions if it.outcome == "failed" and not claims_an_action(claim)):
            values = (wording(it.rpartition(": ")[2]) for it in re.split(r"[,.] ", action.result.text))
            is_repeated = any(
                len(it.terms) > 1 and rules.is_copied(it, claim) and it.negates == claim.negates for it in values
            )
            if is_repeated and rules.share(claim.terms, action.result, question) >= _LITTLE_ELSE:
                return action.opening
        return None

    def check(self, claim: Wording) -> tuple[Excerpt, bool] | None:
        """The call that a claim is about, and whether it ended as claimed. None if the claim tells of no outcome."""
        tells_of_failure = bool(_NOT_DONE.search(claim.text))
        if not self._actions or not (tells_of_failure or claims_an_action(claim)):
            return None
        action = max(reversed(self._actions), key=lambda it: _likeness(claim, it.said))
        if tells_of_failure:
            return (action.opening, True) if action.outcome == "failed" else None
        if action.outcome in _WORKED:
            return action.opening, True
        # An error often says what has already happened, as when an order has shipped.
        phrase = rules.closest_phrase(claim, action.result)
        is_quoted = len(claim.terms) > 1 and rules.share(claim.terms, phrase) >= _SAID_THERE
        is_quoted &= not (_NOT_DONE.search(phrase.text) or phrase.negates)
        return (
            None
            if is_quoted or (_ONLY_ASKED.search(claim.text) and action.outcome == "pending")
            else (action.opening, False)
        )


def claims_an_action(claim: Wording) -> bool:
    return bool(_DONE.search(claim.text)) and not claim.negates


def _wording_of(rows: Sequence[tool_results.Row]) -> Wording:
    return wording(". ".join(it.text for it in rows)[:2000])


def _same_subject(one: Excerpt, other: Excerpt) -> bool:
    """Whether two calls name the same orders or accounts, if they name any."""
    figures = [wording(call.text).quantities for call in (one, other)]
    codes = [{it.value for it in own if it.kind == "code" or (it.number or 0) >= _LEAST_ID} for own in figures]
    return not all(codes) or not codes[0].isdisjoint(codes[1])


def _likeness(claim: Wording, action: Wording) -> float:
    return rules.share(claim.terms, action) + sum(map(action.states, claim.quantities))
