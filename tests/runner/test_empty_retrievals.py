"""An empty list of chunks is a miss once any trial shows that the app's citations are on."""

import pytest

import chidu

CASES = [{"question": f"Fee {number}?", "relevant_ids": ["fees"]} for number in range(4)]
CITED = chidu.Output(answer="8 euros", contexts=[{"id": "fees", "text": "8 euros"}])
UNCITED = chidu.Output(answer="9 euros").model_copy(update={"cited_nothing": True})


def hits(report):
    return [it.scores["hit_rate"].value for it in report.cases]


@pytest.mark.parametrize("place", [0, 3])
def test_one_hit_in_four_is_a_quarter_wherever_it_comes(place):
    def app(question):
        return CITED if question == f"Fee {place}?" else UNCITED

    chidu.evaluate(CASES, app, judge="rules", metrics="hit_rate", concurrency=1, name="r")
    assert hits(chidu.load_report("r")) == hits(chidu.rescore("r")) == [int(it == place) for it in range(4)]


def test_without_any_chunk_the_retrieval_is_unknown_until_a_retry_finds_one():
    is_down = [True]

    def app(question):
        if question == "Fee 3?" and is_down:
            raise ConnectionError
        return CITED if question == "Fee 3?" else UNCITED

    options = {"judge": "rules", "metrics": "hit_rate", "name": "r"}
    assert hits(chidu.evaluate(CASES, app, **options)) == [None] * 4
    is_down.clear()
    assert hits(chidu.evaluate(CASES, app, **options, retry_errors=True, resume=True)) == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("output", "note"),
    [(UNCITED, "citations are off"), (chidu.Output(answer="8 euros", contexts=[{"id": "fees"}]), "ids but no text")],
)
def test_the_report_says_why_chunks_were_not_judged(output, note):
    assert note in " ".join(chidu.evaluate(CASES, lambda question: output, judge="rules").notes)
