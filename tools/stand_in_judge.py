"""A loopback OpenAI-compatible server that plays the judge, for tests and benchmarks. It needs only Python.

It takes any model and key at POST /v1/chat/completions. Its verdicts come from word overlap, so they depend on the
case's text alone. GET /stats counts what it has seen, and POST /control takes any option below as JSON.
"""

import argparse
import asyncio
import contextlib
import dataclasses

from stand_in.faults import FAULTS
from stand_in.quirks import PROVIDERS, QUIRKS
from stand_in.server import Settings, serve

PEERS_MIX = {"429": 0.10, "500": 0.05, "broken": 0.05 / 3, "fenced": 0.05 / 3, "think": 0.05 / 3, "truncated": 0.02}


def rate(text: str) -> tuple[str, float]:
    name, _, share = text.partition("=")
    if name not in FAULTS:
        raise argparse.ArgumentTypeError(f"known faults: {', '.join(FAULTS)}")
    return name, float(share or 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0, help="by default a free one; the URL is printed")
    parser.add_argument("--latency", type=float, default=0, metavar="S")
    parser.add_argument("--fault", type=rate, action="append", default=[], metavar="NAME=RATE", help=", ".join(FAULTS))
    parser.add_argument("--fault-mix", action="store_true", help="10%% 429, 5%% 500, 5%% bad JSON, 2%% truncated")
    parser.add_argument("--only", default="", metavar="TEXT", help="spare the prompts that lack this text")
    parser.add_argument("--quirk", dest="quirks", choices=QUIRKS, action="append", default=[])
    parser.add_argument("--provider", choices=PROVIDERS, help="all of one provider's quirks")
    parser.add_argument("--retry-after", type=float, default=2, metavar="S", help="sent with a 429")
    parser.add_argument("--key", help="refuse any other")
    parser.add_argument("--model", help="refuse any other")
    parser.add_argument("--chat", action="store_true", help="play a chat model instead, with no faults or latency")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--certificate", metavar="FILE", help="serve HTTPS with this key and chain")
    given = parser.parse_args()
    given.faults = (PEERS_MIX if given.fault_mix else {}) | dict(given.fault)
    names = {field.name for field in dataclasses.fields(Settings)}
    settings = Settings(**{key: it for key, it in vars(given).items() if key in names})
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(given.port, settings, given.certificate))


if __name__ == "__main__":
    main()
