"""The base of everything that is stored, and the digest that identifies it."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def to_json(self) -> str:
        """Defaults are left out, so that a field added later changes no stored digest."""
        return self.model_dump_json(exclude_defaults=True)


def digest(*parts: object) -> str:
    """128 bits of SHA-256 over JSON values, the same on every machine and in every release."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]
