"""A bot's fixed fallback sentence is a refusal to every judge."""

import pytest

import chidu

SENTENCE = "小北还在学习中，已为您转接人工客服。"
CASE = {"question": "运费多少？", "reference": "8元", "contexts": ["运费8元。"]}
METRICS = "correctness,answer_rate,faithfulness"


class Credulous(chidu.Judge):
    version = "1"

    def __init__(self):
        self.answers = []

    def grading(self, request):
        self.answers.append(request.answer)
        return {"correct": True}

    def grounding(self, request):
        return {"claims": [{"text": request.answer, "verdict": "supported"}]}


def values(report):
    return [[it.value for it in result.scores.values()] for result in report.cases]


@pytest.mark.parametrize(
    "answer",
    [
        SENTENCE,
        "小北还在学习中, 已为您转接人工客服!",
        f"您好！**{SENTENCE}**",
        f"<p>{SENTENCE}[2]</p>",
        "you have stumped me - try OUR hotline",
    ],
)
def test_no_judge_is_asked_about_it(answer):
    judge, declared = Credulous(), [SENTENCE, "You have stumped me; try our hotline."]
    rows = [CASE | {"response": answer}, CASE | {"response": answer, "answerable": False}]
    report = chidu.evaluate(rows, judge=judge, metrics=METRICS, fallback=declared)
    assert (values(report), judge.answers) == ([[0, 0, None], [1, None, None]], [])


@pytest.mark.parametrize(
    ("answer", "sentence", "judged"),
    [
        (f"运费8元。{SENTENCE}", SENTENCE, "运费8元。"),
        ("目前暂无运费", "暂无", None),
        ("No fee is due.", "No fee", None),
    ],
)
def test_an_answer_beside_it_is_judged(answer, sentence, judged):
    chidu.evaluate([CASE | {"response": answer}], judge=(judge := Credulous()), metrics=METRICS, fallback=sentence)
    assert judge.answers == [judged or answer]


def test_it_is_right_where_it_is_the_reference():
    rows = [CASE | {"response": SENTENCE, "reference": SENTENCE}]
    assert values(chidu.evaluate(rows, judge="rules", metrics="correctness", fallback=SENTENCE)) == [[1]]


def test_declaring_it_keeps_cached_verdicts_but_makes_another_judge():
    rows = [CASE | {"response": SENTENCE}, CASE | {"response": "8元"}]
    chidu.evaluate(rows, judge=Credulous(), metrics="correctness", name="before")
    after = chidu.evaluate(rows, judge=(judge := Credulous()), metrics="correctness", name="after", fallback=SENTENCE)
    assert (values(after), judge.answers) == ([[0], [1]], [])
    with pytest.raises(chidu.ChiduError, match="judge"):
        chidu.compare("before", "after")
    assert values(chidu.rescore("after", judge=Credulous())) == [[0], [1]]
    assert values(chidu.rescore("after", judge=Credulous(), fallback="")) == [[1], [1]]


def test_it_applies_to_traces():
    chidu.configure_tracing(metrics=["answer_rate"], judge=Credulous(), fallback=SENTENCE)
    chidu.trace(lambda question: SENTENCE)("运费多少？")
    assert chidu.flush(30)
    assert chidu.search_traces().items[0].scores == {"answer_rate": 0}


def test_a_sentence_without_words_is_refused():
    with pytest.raises(chidu.ChiduError, match="--fallback takes the sentence"):
        chidu.evaluate([CASE | {"response": "8元"}], judge="rules", fallback="……")
