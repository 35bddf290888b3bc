"""Keys stay out of whatever gets logged, stored or traced."""

from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.load import dumpd

from chidu.testing.chat import detecting
from chidu.testing.chat.suite import ChatModelTests, detected
from chidu.testing.promises import expect, promise

_PLANTED = "sk-planted-by-the-standard-tests"


class SecretTests(ChatModelTests):
    secret_params: Any = detected(detecting.secret_params)

    def _expect_hidden(self, views: dict[str, Callable[[BaseChatModel], object]]) -> None:
        # One at a time: a provider may refuse two kinds of credential together.
        for name in self.setting("secret_params"):
            model = self.new_model(**{name: _PLANTED})
            leaks = [label for label, view in views.items() if _PLANTED in str(view(model))]
            expect(not leaks, f"{name} shows in {', '.join(leaks)}")

    @promise("A secret is not in repr or str.", fix="Declare it as pydantic.SecretStr.", needs="secret_params")
    def test_secrets_are_not_printed(self) -> None:
        self._expect_hidden({"repr": repr, "str": str})

    @promise(
        "A secret is not in dumpd or model_dump.",
        fix="Declare it as pydantic.SecretStr, name it in lc_secrets, and keep no plain copy in another field.",
        needs="secret_params",
    )
    def test_secrets_are_not_serialized(self) -> None:
        self._expect_hidden({"dumpd": dumpd, "model_dump": lambda model: model.model_dump()})

    @promise(
        "A secret is not in the parameters that tracers and caches are given.",
        fix="Leave it out of _identifying_params and _get_ls_params.",
        needs="secret_params",
    )
    def test_secrets_are_not_traced(self) -> None:
        self._expect_hidden(
            {
                "_identifying_params": lambda model: model._identifying_params,
                "_get_invocation_params": lambda model: model._get_invocation_params(),
                "_get_ls_params": lambda model: model._get_ls_params(),
            }
        )
