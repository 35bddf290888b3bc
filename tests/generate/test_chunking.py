from hypothesis import given
from hypothesis import strategies as st

from chidu.generate.chunking import MOST_TOKENS, Block, chunks_of
from chidu.judges.llm.messages import count_tokens

PIECES = [
    "退货期限是七天。",
    "Dr. Lee paid 3.5 dollars. ",
    "\n",
    "\n\n",
    " " * 700,
    "没有句号" * 130,
    "word " * 300,
    "x" * 1300,
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=20), max_size=12).map("".join)


@given(st.lists(st.builds(Block, TEXTS, st.sampled_from([0, 0, 0, 1, 2])), max_size=5))
def test_nothing_is_lost_repeated_or_too_long(blocks):
    chunks = list(chunks_of("doc", blocks))
    assert "".join("".join(it.text for it in chunks).split()) == "".join("".join(it.text for it in blocks).split())
    assert all(0 < count_tokens(chunk.text) <= MOST_TOKENS for chunk in chunks)
    assert len({chunk.id for chunk in chunks}) == len(chunks)


def test_long_sections_are_cut_evenly_between_sentences():
    for sentence, ending in (
        ("型号 {} 的保修期是三年，电池除外。", "除外。"),
        ("Dr. Lee sells model {} at 3.5 dollars. ", "dollars."),
    ):
        chunks = list(chunks_of("doc", [Block("".join(map(sentence.format, range(70))))]))
        assert len(chunks) > 2
        assert all(chunk.text.endswith(ending) for chunk in chunks)
        assert min(len(it.text) for it in chunks) > max(len(it.text) for it in chunks) / 2


def test_headings_end_chunks_and_an_edit_changes_only_its_own_id():
    def chunks(days):
        blocks = [("手册", 1), ("退货", 2), (f"期限是{days}天。", 0), ("保修", 2), ("保修一年。", 0)]
        return list(chunks_of("手册.md", [Block(*it) for it in blocks]))

    before, after = chunks("七"), chunks("十")
    assert [(it.headings, it.text) for it in before] == [
        (("手册", "退货"), "手册\n退货\n期限是七天。"),
        (("手册", "保修"), "保修\n保修一年。"),
    ]
    assert [one.id == other.id for one, other in zip(before, after, strict=True)] == [False, True]
