"""The suite that needs no network."""

from chidu.testing.chat.binding import BindingTests
from chidu.testing.chat.construction import ConstructionTests
from chidu.testing.chat.secrets import SecretTests


class ChatModelUnitTests(BindingTests, SecretTests, ConstructionTests):
    """Give `chat_model_class`, and `chat_model_params` if it takes arguments. These tests never call the model."""
