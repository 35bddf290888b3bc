"""The public surface is what surface.txt says. `make surface` records additions."""

import os

import pytest
from compatibility.surface import snapshot
from compatibility.surface.in_python import python_facts
from compatibility.surface.json_keys import json_facts
from compatibility.surface.routes import route_facts
from compatibility.surface.settings import command_facts, plugin_facts, setting_facts

BREAKS = (
    "BREAKS programs written for a release. Keep the old form working. "
    "Only where no program can be harmed, correct the line in tests/compatibility/surface.txt by hand."
)
ADDS = "ADDS to the public surface, which then has to last. Document it and run `make surface`, or make it private."


def test_the_public_surface_is_the_pinned_one(stand_in):
    parts = (python_facts(), command_facts(), setting_facts(), plugin_facts(), json_facts(stand_in), route_facts())
    pinned, today = snapshot.read(), {name: detail for facts in parts for name, detail in facts}
    if broken := snapshot.breaks(pinned, today):
        pytest.fail("\n  ".join([f"This change {BREAKS}", *broken]), pytrace=False)
    if os.environ.get("RECORD_SURFACE"):
        snapshot.write(today)
    if added := snapshot.additions(snapshot.read(), today):
        pytest.fail("\n  ".join([f"This change {ADDS}", *added]), pytrace=False)


PINNED = {"f": "function", "f(a)": "position 1, default 1", "chidu run": "", "POST /x": ""}


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({"f(a)": None}, ["gone"]),
        ({"f(a)": "position 2, default 1"}, ["changed"]),
        (
            {"f(b)": "required", "chidu run --b": "value, required", "POST /x body.b": "required"},
            ["newly required"] * 3,
        ),
        ({"f(b)": "default 1", "chidu run --b": "switch", "g": "function", "g(a)": "required"}, []),
    ],
)
def test_a_break_is_told_from_an_addition(change, kinds):
    today = {name: detail for name, detail in (PINNED | change).items() if detail is not None}
    assert [line.partition(":")[0] for line in snapshot.breaks(PINNED, today)] == kinds
    assert len(snapshot.additions(PINNED, today)) == len(change.keys() - PINNED.keys())
