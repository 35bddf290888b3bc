"""Sound chat models that run in this process. The broken ones derive from them."""

import json
import runpy

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, convert_to_openai_messages
from langchain_core.output_parsers import PydanticOutputParser
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils import secret_from_env
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, SecretStr
from stand_in_client import TOOLS

chat_reply = runpy.run_path(str(TOOLS / "stand_in/chat.py"))["chat_reply"]

# With these, no standard test is skipped for SoundModel.
EVERY_ABILITY = {
    "supports_json_mode": True,
    "init_from_env_params": ({"SOUND_API_KEY": "from-the-environment"}, {}, {"api_key": "from-the-environment"}),
}


def result_of(message):
    return ChatResult(generations=[ChatGeneration(message=message)])


def usage_of(read, written):
    return {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}


class EchoModel(BaseChatModel):
    """The least that a chat model can be."""

    @property
    def _llm_type(self):
        return "echo"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        text = prompt = messages[-1].content
        for sequence in stop or []:
            text = text.partition(sequence)[0]
        return result_of(AIMessage(text, usage_metadata=usage_of(len(prompt), len(text))))


class SoundModel(BaseChatModel):
    """Has every ability. A broken twin replaces one step: request, reply or chunks."""

    api_key: SecretStr | None = Field(default_factory=secret_from_env("SOUND_API_KEY", default=None))
    temperature: float = 1
    max_tokens: int | None = None

    @property
    def _llm_type(self):
        return "sound"

    @property
    def _identifying_params(self):
        return {"temperature": self.temperature, "max_tokens": self.max_tokens}

    @property
    def lc_secrets(self):
        return {"api_key": "SOUND_API_KEY"}

    @classmethod
    def is_lc_serializable(cls):
        return True

    def request(self, messages, **options):
        return {"messages": convert_to_openai_messages(messages), **options}

    def reply(self, messages, **options):
        request = self.request(messages, **options)
        said = chat_reply(request)
        calls = [
            {"name": it["function"]["name"], "args": json.loads(it["function"]["arguments"]), "id": it["id"]}
            for it in said.get("tool_calls", [])
        ]
        usage = usage_of(len(str(request["messages"])), len(str(said)))
        return AIMessage(said["content"] or "", tool_calls=calls, usage_metadata=usage)

    def chunks(self, reply):
        for start in range(0, len(reply.content), 3):
            yield AIMessageChunk(reply.content[start : start + 3])
        for index, call in enumerate(reply.tool_calls):
            yield AIMessageChunk("", tool_call_chunks=[{"name": call["name"], "id": call["id"], "index": index}])
            for character in json.dumps(call["args"]):
                yield AIMessageChunk("", tool_call_chunks=[{"args": character, "index": index}])
        yield AIMessageChunk("", usage_metadata=reply.usage_metadata)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return result_of(self.reply(messages, stop=stop, **kwargs))

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        for chunk in self.chunks(self.reply(messages, stop=stop, **kwargs)):
            yield ChatGenerationChunk(message=chunk)

    def bind_tools(self, tools, *, tool_choice=None, **kwargs):
        words = {None: None, "auto": "auto", "any": "required"}
        choice = words.get(tool_choice, {"type": "function", "function": {"name": tool_choice}})
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], tool_choice=choice, **kwargs)

    def with_structured_output(self, schema, *, method=None, **kwargs):
        if method == "json_mode":
            return self.bind(response_format={"type": "json_object"}) | PydanticOutputParser(pydantic_object=schema)
        return super().with_structured_output(schema, **kwargs)
