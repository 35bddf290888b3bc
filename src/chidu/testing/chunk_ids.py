"""What a chunk's id has to be, for metrics by id to mean anything."""

from collections.abc import Sequence

from chidu.core.case import Context
from chidu.testing.promises import expect


def expect_sound_ids(retrievals: Sequence[Sequence[Context]]) -> None:
    """`retrievals` holds two rounds of the same questions."""
    expect(any(retrievals), "nothing was retrieved")
    texts: dict[str | None, str] = {}
    for chunk in (chunk for retrieval in retrievals for chunk in retrieval):
        expect(chunk.id, f"a chunk has no id: {chunk.text!r:.100}")
        known = texts.setdefault(chunk.id, chunk.text)
        expect(known == chunk.text, f"the id {chunk.id!r} names both {known!r:.100} and {chunk.text!r:.100}")
    # The same text may stand in two documents, so only its ids for one question are held against each other.
    half = len(retrievals) // 2
    for first, second in zip(retrievals[:half], retrievals[half:], strict=True):
        for text in {chunk.text for chunk in first} & {chunk.text for chunk in second}:
            before, after = ({chunk.id for chunk in it if chunk.text == text} for it in (first, second))
            expect(before & after, f"the id of {text!r:.100} changed from {before} to {after}")
