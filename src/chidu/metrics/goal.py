"""Whether a conversation reached its goal, put to an LLM as a rubric."""

from chidu.i18n import Phrase
from chidu.metrics.base import (
    NO_ANSWER,
    NO_QUESTION,
    TrialJudge,
    register,
    require,
    zero_for_an_error,
)
from chidu.models.base import digest
from chidu.models.case import Message, ToolResult
from chidu.models.score import Score
from chidu.models.trial import Output, Trial
from chidu.models.verdict import RubricRequest
from chidu.text.words import language_of

NAME = "goal_reached"
CRITERIA = Phrase(
    "The question is the user's goal, and any reference is the outcome wanted. The answer is the whole conversation, "
    "in numbered entries; a tool entry is a call that the assistant made and, after →, its result. Was all of the "
    "goal reached by the end, with nothing done that goes against it? An action counts only if a tool entry shows "
    "that it succeeded: a promise or a claim of success does not. Information counts once the assistant has given it.",
    "问题（question）是用户的目标，参考答案（如有）是期望的结果。回答（answer）是完整的对话，每条记录带编号；"
    "tool 记录是助手发起的调用，→ 之后是调用结果。对话结束时目标是否全部达成，且没有做出违背目标的操作？"
    "只有 tool 记录显示成功的操作才算完成，口头承诺或声称成功不算；信息类的目标以助手已经告知为准。",
)
_CHOICES = ("reached", "not_reached")
_LONGEST_RESULT = 4000


def _shortened(message: Message) -> str:
    call = ToolResult.read(message.content) if message.role == "tool" else None
    if not call or (extra := len(call.result) - _LONGEST_RESULT) <= 0:
        return message.content
    return f"{message.content[:-extra]}… [{extra} more characters]"


@register(
    NAME,
    label=Phrase("Goal reached", "目标达成"),
    needs="rubric",
    diagnoses_agent=True,
    definition=digest(repr(CRITERIA)),
    order=0,
    default_if=lambda has: has.case.user,
)
async def goal_reached(trial: Trial, judge: TrialJudge) -> Score:
    case = trial.case
    require(goal := case.goal or "\n".join((*case.script, case.question)).strip(), NO_QUESTION)
    if crashed := zero_for_an_error(trial):
        return crashed
    output = trial.output or Output()
    require(output.answer is not None or output.tool_calls, NO_ANSWER)
    # Line breaks are indented, so that no reply can pass itself off as a tool's entry.
    said = output.transcript_after(case.question)
    entries = (f"{it.role}: " + "\n    ".join(_shortened(it).splitlines()) for it in said)
    request = RubricRequest(
        criteria=CRITERIA.say(language_of(goal)),
        choices=_CHOICES,
        question=goal,
        history=case.history,
        references=case.right_answers,
        answer="\n".join(f"{number}. {entry}" for number, entry in enumerate(entries, 1)),
    )
    choice = await judge.rubric(NAME, request)
    return Score.scored(choice.choice == _CHOICES[0], choice.reason)
