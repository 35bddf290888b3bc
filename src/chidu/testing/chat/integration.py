"""The suite that calls the model."""

from chidu.testing.chat.callbacks import CallbackTests
from chidu.testing.chat.calling import CallingTests
from chidu.testing.chat.concurrency import ConcurrencyTests
from chidu.testing.chat.conversations import ConversationTests
from chidu.testing.chat.stopping import StopTests
from chidu.testing.chat.structured import StructuredOutputTests
from chidu.testing.chat.tool_calls import ToolCallTests
from chidu.testing.chat.unicode import UnicodeTests
from chidu.testing.chat.usage import UsageTests


# pytest runs the last base's tests first, so the basics lead the report.
class ChatModelIntegrationTests(
    ConcurrencyTests,
    CallbackTests,
    UnicodeTests,
    StructuredOutputTests,
    ToolCallTests,
    UsageTests,
    StopTests,
    ConversationTests,
    CallingTests,
):
    """Give `chat_model_class`, and `chat_model_params` if it takes arguments. These tests call the model."""
