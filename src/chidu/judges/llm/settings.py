"""How a user names an LLM judge, and says how to call it."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SecretStr,
    ValidationError,
    model_validator,
)

from chidu.core.errors import ChiduError
from chidu.core.spend import Currency
from chidu.core.validation import first_fault

_Positive = Annotated[float, Field(gt=0)]
_Price = Annotated[float, Field(ge=0)]
_OUR_FIELDS = {"model", "messages"}


class LLMJudge(BaseModel):
    """`model` is PROVIDER/MODEL, MODEL or a LangChain chat model. Prices are for a million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Any = Field(repr=False)
    base_url: str | None = Field(default=None, repr=False)
    api_key: SecretStr | None = None
    """By default CHIDU_JUDGE_API_KEY, else the provider's usual variable."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Fields added to each request. None removes one that chidu would send."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    prompts: Path | None = None
    """A folder whose files take the place of the built-in prompts of the same name."""
    cascade: float | None = None
    """The local judge keeps each verdict whose chance of being wrong is at most this, and the LLM is asked the rest."""
    requests_per_minute: _Positive | None = None
    tokens_per_minute: _Positive | None = None
    attempts: int = Field(default=8, ge=1, le=100)
    timeout: _Positive = 120
    input_price: _Price | None = None
    output_price: _Price | None = None
    cached_price: _Price | None = None
    """For input that the provider read from its prefix cache; by default the input price."""
    currency: Annotated[Currency, BeforeValidator(lambda text: str(text).upper())] | None = None

    def __init__(self, model: Any, **settings: Any) -> None:
        if isinstance(settings.get("prompts"), os.PathLike):
            settings["prompts"] = Path(settings["prompts"])
        try:
            super().__init__(model=model, **settings)
        except ValidationError as error:
            fault = first_fault(error)
            place = f"{fault.field}: " if fault.field else ""
            raise ChiduError(f"Bad judge setting: {place}{fault.rule}.") from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        needed = (self.input_price, self.output_price, self.currency)
        if None in needed and any(value is not None for value in (*needed, self.cached_price)):
            raise ValueError("prices need all of --input-price, --output-price and --currency")
        if self.cascade is not None and not 0.01 <= self.cascade <= 0.5:
            raise ValueError("the cascade's error rate is from 0.01 to 0.5, such as 0.15 for 15%")
        if taken := _OUR_FIELDS.intersection(self.extra_body):
            raise ValueError(f"the extra body cannot set {min(taken)}")
        if not isinstance(self.model, str) and (self.base_url or self.api_key or self.extra_body or self.headers):
            raise ValueError("a LangChain model has its own URL, key, body and headers; set them on it")
        return self
