"""Find the question, and the turns before it, in whatever an app was given."""

import re
from typing import Any

from chidu.adapters.json_values import PLACEHOLDER
from chidu.adapters.messages import role_of, text_of
from chidu.models.case import Message

_QUESTION_KEYS = ("question", "user_question", "user_query", "user_message", "query", "input", "user_input", "问题")
_LIKE_A_QUESTION = re.compile(
    r"(?:^|[_.])(?:question|query|ask|[ie]nquiry|utterance)(?:$|_(?:str|text))|提问|问题|问句"
    r"|(?:user|human|customer|用户|客户)_?(?:msg|message|text|input|prompt|said|说|消息|输入)"
)
_LOOSER_KEYS = ("q", "message", "msg", "prompt", "text", "messages")
_NOT_THE_QUESTION = re.compile(
    r"system|instruction|context|template|history|document|persona|rewritten|name$|title|company|tenant|公司|名称",
    re.IGNORECASE,
)
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_A_SENTENCE = re.compile(r"[?？]\s*$|\S\s+\S+\s+\S|[\u4e00-\u9fff]{5}")
_WRAPPER_KEYS = ("inputs", "args", "kwargs", "request", "body", "state")
_HISTORY_KEYS = ("chat_history", "history")
_NAMES_AN_ID = re.compile(r"(?:^|_)(?:uu)?ids?$|[a-z]I[dD]s?$")
_DEEPEST = 5

Asked = tuple[str, tuple[Message, ...]]


def read_input(value: Any, depth: int = 0) -> Asked | None:
    """Extract the question and the turns before it from an app's input.

    Returns None if there is no question, or no telling which text it is.
    """
    if isinstance(value, str):
        return (value, ()) if value.strip() and not PLACEHOLDER.fullmatch(value) else None
    if depth > _DEEPEST or not value:
        return None
    if isinstance(value, list):
        turns = _turns(value)
        last = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=None)
        if last is None:
            sentences = [it for it in value if isinstance(it, str) and is_a_sentence(it)]
            return read_input(sentences[0] if len(sentences) == 1 else value[0], depth + 1)
        return turns[last].content, tuple(turn for turn in turns[:last] if turn.role in ("user", "assistant"))
    if not isinstance(value, dict):
        return None
    if role_of(value):
        return read_input([value], depth + 1) if role_of(value) == "user" else None
    earlier = next((_turns(value[key]) for key in _HISTORY_KEYS if isinstance(value.get(key), list)), [])
    by_name = {_CAMEL.sub("_", key).lower(): item for key, item in value.items()} | value
    like = [key for key in by_name if _LIKE_A_QUESTION.search(key) and not _NOT_THE_QUESTION.search(key)]
    keys = [key for key in (*_QUESTION_KEYS, *like, *_LOOSER_KEYS, *_WRAPPER_KEYS) if key in by_name]
    named = [by_name[key] for key in keys]
    others = [item for key, item in value.items() if not _NAMES_AN_ID.search(key)]
    texts = [item for item in others if isinstance(item, str)]
    said = _turns(named[0]) if keys[:1] == ["messages"] and isinstance(named[0], list) else []
    new = list(filter(is_a_sentence, texts_given(value)))
    if said and said[-1].role == "assistant" and len(new) == 1:  # The messages are then the earlier turns.
        return new[0], tuple(it for it in said if it.role in ("user", "assistant"))
    for candidate in named or (texts if len(texts) == 1 else others if len(value) == 1 else []):
        if asked := read_input(candidate, depth + 1):
            return asked[0], (*earlier, *asked[1])
    return None


def messages_in(value: Any, depth: int = 0) -> list[Any]:
    """The chat messages that a model or an agent was given, as they are."""
    if isinstance(value, list) and any(isinstance(it, dict) and role_of(it) for it in value):
        return [it for it in value if isinstance(it, dict)]
    if depth > _DEEPEST or not isinstance(value, list | dict):
        return []
    inner = value[:1] if isinstance(value, list) else [value.get(key) for key in ("messages", "input", *_WRAPPER_KEYS)]
    found = next(filter(None, (messages_in(it, depth + 1) for it in inner)), [])
    # Anthropic's API and OpenAI's Responses API take the system prompt beside the messages.
    prompt = (value.get("system") or value.get("instructions")) if isinstance(value, dict) else None
    return [{"role": "system", "content": prompt}, *found] if prompt and found else found


def texts_given(value: Any) -> list[str]:
    """The texts among an app's arguments that could be the question."""
    items = value.items() if isinstance(value, dict) else ()
    return [
        it
        for key, it in items
        if isinstance(it, str) and not _NAMES_AN_ID.search(key) and not _NOT_THE_QUESTION.search(key)
    ]


def is_a_sentence(text: str) -> bool:
    """Whether a text reads like something that a person typed, and not like a name or a setting."""
    return bool(_A_SENTENCE.search(text[-1000:]))


def _turns(messages: list[Any]) -> list[Message]:
    turns = []
    for message in messages:
        if isinstance(message, list) and len(message) == 2 and isinstance(message[0], str):
            message = {"role": message[0], "content": message[1]}
        if isinstance(message, dict) and (role := role_of(message)):
            turns.append(Message(role=role, content=text_of(message)))
    return turns
