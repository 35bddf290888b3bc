"""A private OpenTelemetry provider, so that the app's own set-up and its sampling are left alone."""

import os
import random

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, id_generator, sampling

_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class _OwnIds(id_generator.IdGenerator):
    """The default draws on the global generator: an app that seeds it would repeat its ids, and find it disturbed."""

    def generate_trace_id(self) -> int:
        return _random.getrandbits(128)

    def generate_span_id(self) -> int:
        return _random.getrandbits(64)


tracer = TracerProvider(sampling.ALWAYS_ON, Resource({}), shutdown_on_exit=False, id_generator=_OwnIds()).get_tracer(
    "chidu"
)
