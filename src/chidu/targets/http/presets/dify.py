"""The preset for Dify: its chat, chatflow and agent apps, its workflows, and its text generators."""

import re
from collections.abc import Collection
from typing import Any, ClassVar

from chidu.adapters.messages import field_of, text_of
from chidu.i18n import Phrase
from chidu.targets.http.events import CallError, Event, ReplyError, cause_in
from chidu.targets.http.presets.base import LookUp, Preset, PresetInput, chunks, unfinished, waits_for_a_person
from chidu.targets.http.presets.dify_steps import Steps, is_knowledge, knowledge, priced_usage

_SUCCEEDED = (None, "succeeded", "partial-succeeded")  # Partial: a node failed, and the workflow caught it.
_REFUSED_INPUT = re.compile(r"(\w+) (?:is required in input form|in input form must be (?!less than))")

_ONLY_STREAMS = Phrase(
    "Dify's agent apps only stream. Pass --target-stream.", "Dify 的 Agent 应用只支持流式输出。请加上 --target-stream。"
)
_OTHER_KIND = Phrase(
    "The key belongs to another kind of Dify app. For a workflow, end the URL in /v1/workflows/run, "
    "and for a text generator in /v1/completion-messages; both need --target-input VARIABLE. "
    "For a chat app, chatflow or agent, end it in /v1/chat-messages, without --target-input or --target-output.",
    "这个密钥属于另一类 Dify 应用。工作流的 URL 应以 /v1/workflows/run 结尾，"
    "文本生成应用以 /v1/completion-messages 结尾，两者都需要 --target-input 变量名。"
    "聊天助手、Chatflow 和 Agent 的 URL 应以 /v1/chat-messages 结尾，"
    "且不加 --target-input 和 --target-output。",
)
_GIVE_A_VALUE = Phrase(
    "Give {name} a value that the app takes, with --target-request '{request}'.",
    "请用 --target-request '{request}' 为 {name} 提供应用接受的值。",
)
_OR_THE_QUESTION = Phrase(
    "{advice} If it is the variable for the question, pass --target-input {name} instead.",
    "{advice}如果它是接收问题的变量，请改用 --target-input {name}。",
)
_NO_SUCH_INPUT = Phrase(
    "The app has no input variable {name}, so it would not get the question. It has: {names}.",
    "应用没有输入变量 {name}，因此收不到问题。现有的输入变量：{names}。",
)
_NO_SUCH_PARAM = Phrase(
    "The app has no input variable {name}, so it would ignore that parameter. It has: {names}.",
    "应用没有输入变量 {name}，因此会忽略这个参数。现有的输入变量：{names}。",
)
_ADD_IT = Phrase("Add the variable to the app, or correct --param.", "请在应用中添加这个变量，或修改 --param。")
_NAME_THE_INPUT = Phrase(
    "Name the one that takes the question with --target-input VARIABLE.",
    "请用 --target-input 变量名 指定接收问题的变量。",
)
_WHICH_OUTPUT = Phrase(
    "The workflow has no single text output. Its outputs are: {names}.",
    "工作流的文本输出不是恰好一个。它的输出变量：{names}。",
)
_NO_SUCH_OUTPUT = Phrase(
    "The workflow has no output {name}. Its outputs are: {names}.", "工作流没有输出变量 {name}。它的输出变量：{names}。"
)
_NAME_THE_OUTPUT = Phrase(
    "Name the one that holds the answer with --target-output VARIABLE.",
    "请用 --target-output 变量名 指定回答所在的变量。",
)
_NULL_OUTPUT = Phrase("The workflow's output {name} was null.", "工作流的输出变量 {name} 为 null。")


class Dify(Preset):
    name = "dify"
    route: ClassVar[str] = "/v1/chat-messages"
    streams = True  # Its agent apps take nothing else.
    keeps_conversations: ClassVar[bool] = True
    params_field = "inputs"
    own_route: ClassVar[re.Pattern[str]] = re.compile(r"/chat-messages/?$")
    other_kind: ClassVar[str] = "not_chat_app"
    """The code of this route's error for the key of another kind of app."""

    @classmethod
    def for_path(cls, path: str, *, names_variables: bool) -> type[Preset]:
        for kind in (DifyWorkflow, DifyTextGenerator):
            if kind.own_route.search(path):
                return kind
        return DifyWorkflow if names_variables and not path.rstrip("/").endswith("/chat-messages") else cls

    def __init__(self, given: PresetInput) -> None:
        super().__init__(given)
        self._steps = Steps(self.calls, self.thoughts)
        self._is_an_agent = False

    def own_fields(self) -> dict[str, Any]:
        return self._common_fields() | {
            "query": self.turn.case.question,
            "conversation_id": self.conversation("conversation_id"),
            "auto_generate_name": False,  # A title costs a call to a model.
        }

    def _common_fields(self) -> dict[str, Any]:
        return {"inputs": {}, "user": "chidu", "response_mode": "streaming" if self.given.stream else "blocking"}

    async def check_settings(self, look_up: LookUp) -> None:
        has_inputs = self.variables or self.given.params
        if has_inputs and isinstance(form := field_of(await look_up("/parameters"), "user_input_form"), list):
            self._check_inputs([field["variable"] for entry in form for field in entry.values()])

    def _check_inputs(self, names: Collection[str]) -> None:
        """Dify silently drops a variable that it does not know."""
        if name := next((it for it in self.given.params if it not in names), None):
            raise CallError(_NO_SUCH_PARAM.fill(name=name, names=_listed(names)), _ADD_IT, affects_every_case=True)

    def advice_on(self, error: Any) -> Phrase | None:
        if field_of(error, "code") == self.other_kind:
            return _OTHER_KIND
        if refused := _REFUSED_INPUT.search(cause_in(error)):
            advice = _GIVE_A_VALUE.fill(name=refused[1], request=f'{{"inputs": {{"{refused[1]}": "..."}}}}')
            return _OR_THE_QUESTION.fill(advice=advice, name=refused[1]) if self.variables else advice
        return _ONLY_STREAMS if not self.given.stream and "blocking mode" in cause_in(error) else None

    def take(self, event: Event) -> None:
        if not isinstance(data := event.data, dict):
            return
        self._steps.take(data)
        if data.get("event") == "workflow_paused":
            raise waits_for_a_person()
        if _ends_the_workflow(event):
            self._check_status(data.get("data") or {})
        self._take_answer(event)

    def _check_status(self, run: dict[str, Any]) -> None:
        if (status := run.get("status")) in _SUCCEEDED:
            return
        if status == "paused":
            raise waits_for_a_person()
        if run.get("error"):
            raise self.reported(run["error"])
        raise unfinished(f"its workflow's status is {status}.", f"工作流的状态为 {status}。")

    def _take_answer(self, event: Event) -> None:
        if self.keeps_conversations:
            self.keep_conversation("conversation_id", event.data)
        kind, answer = event.data.get("event"), event.data.get("answer")
        if isinstance(answer, str):
            # An agent's closing `message` repeats the whole answer.
            if event.is_whole or kind == "message_replace" or (kind == "message" and self._is_an_agent):
                self.buffer.replace(answer)
            elif kind in ("message", "agent_message"):
                self._is_an_agent |= kind == "agent_message"
                self.buffer.add(answer)
        if event.is_whole or kind == "message_end":
            self._take_metadata(event.data.get("metadata") or {})
            self.ended = True

    def _take_metadata(self, metadata: dict[str, Any]) -> None:
        # With citations off, the list is empty whatever was found. A chatflow's nodes tell all the same.
        resources = metadata.get("retriever_resources") or ()
        cited = chunks((it.get("content"), it.get("segment_id"), it.get("score")) for it in resources)
        self.contexts = cited or self._steps.contexts
        self.cited_nothing = not metadata.get("annotation_reply")  # That is a stored answer, given without a search.
        self.usage = priced_usage(metadata.get("usage") or {})
        if isinstance(by_node := metadata.get("reasoning"), dict) and not self.thoughts:
            self.thoughts.append("\n\n".join(map(text_of, by_node.values())))


class DifyTextGenerator(Dify):
    """It takes the question in a variable, and answers as a chat app does."""

    route = "/v1/completion-messages"
    own_route = re.compile(r"/completion-messages/?$")
    keeps_conversations = False
    other_kind = "app_unavailable"
    variables: ClassVar[frozenset[str]] = frozenset({"input"})

    def own_fields(self) -> dict[str, Any]:
        return self._common_fields()

    def body(self) -> Any:
        body, name = super().body(), self.given.variables.get("input")
        return body | {"inputs": body["inputs"] | {name: self.turn.case.question}} if name else body

    def _check_inputs(self, names: Collection[str]) -> None:
        """Dify runs without the question if the variable for it is optional."""
        super()._check_inputs(names)
        asked = (self.turn.case.question, self.turn.messages)
        sent = [name for name, value in self.body()["inputs"].items() if value in asked]
        if sent and set(sent).isdisjoint(names):
            message = _NO_SUCH_INPUT.fill(name=sent[0], names=_listed(names))
            raise CallError(message, _NAME_THE_INPUT if names else _OTHER_KIND, affects_every_case=True)


class DifyWorkflow(DifyTextGenerator):
    route = "/v1/workflows/run"
    own_route = re.compile(r"/workflows/(?:[^/]+/)?run/?$")
    other_kind = "not_workflow_app"
    variables = frozenset({"input", "output"})

    def may_hold_the_answer(self, event: Event) -> bool:
        """Each node has `data.outputs` too, and those are not the workflow's."""
        return _ends_the_workflow(event) or field_of(event.data, "event") == "text_chunk"

    def _take_answer(self, event: Event) -> None:
        kind, data = event.data.get("event"), event.data.get("data") or {}
        if kind == "workflow_started" and data.get("inputs"):
            self._check_inputs([name for name in data["inputs"] if not name.startswith("sys.")])
        elif kind == "text_chunk":  # Only for its time: the pieces of several variables may be mixed.
            self.buffer.add(data.get("text") or "")
        elif _ends_the_workflow(event):
            outputs = data.get("outputs") or {}
            passed_on = [it for it in outputs.values() if is_knowledge(it)]
            self.contexts = self._steps.contexts
            if self.contexts is None and passed_on:
                self.contexts = knowledge(passed_on)
            self.usage = self._steps.usage(data.get("total_tokens") or 0)
            self.ended = self.cited_nothing = True
            if "answer" not in self.given.picked:
                self.buffer.replace(self._answer_in(outputs))

    def _answer_in(self, outputs: dict[str, Any]) -> str:
        # A null may be the answer that failed to come, so the text beside it is not taken for the answer.
        texts = [name for name, it in outputs.items() if isinstance(it, str | None)]
        name = self.given.variables.get("output") or (texts[0] if len(texts) == 1 else None)
        if name is None or name not in outputs:
            message = (_NO_SUCH_OUTPUT if name else _WHICH_OUTPUT).fill(name=name, names=_listed(outputs))
            raise ReplyError(message, _NAME_THE_OUTPUT if outputs else None, affects_every_case=True)
        if outputs[name] is None:
            raise ReplyError(_NULL_OUTPUT.fill(name=name))
        return text_of(outputs[name])


def _ends_the_workflow(event: Event) -> bool:
    is_blocking = event.is_whole and isinstance(field_of(event.data, "data"), dict)
    return is_blocking or field_of(event.data, "event") == "workflow_finished"


def _listed(names: Collection[str]) -> Phrase:
    return Phrase(", ".join(names) or "none", "、".join(names) or "无")
