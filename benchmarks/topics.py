"""How well questions are grouped into topics, and their cause is told, where the right answer is known."""

import argparse
import json
import math
import random
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from measuring import print_table

from chidu.analysis.topics import is_on_the_subject
from chidu.text.topics import group_questions, terms
from chidu.text.words import language_of

Labelled = Sequence[tuple[str, object]]


def rows_of(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def article_of(chunk_id: str) -> int:
    return int(chunk_id.split("-")[1])


def measured(questions: Labelled) -> list[float]:
    """B-cubed precision and recall, the share that is in some topic, and the precision among those."""
    sizes, groups = Counter(it for _, it in questions), group_questions([it for it, _ in questions])
    each = [
        (count / len(group), count / sizes[label], len(group) > 1)
        for group in groups
        for label, count in Counter(questions[it][1] for it in group).items()
        for _ in range(count)
    ]
    precision, recall, grouped = map(statistics.fmean, zip(*each, strict=True))
    in_topics = [it[0] for it in each if it[2]] or [math.nan]
    return [precision, recall, 2 * precision * recall / (precision + recall), grouped, statistics.fmean(in_topics)]


def grouping(name: str, questions: Labelled) -> list[list[object]]:
    """All the topics at once, and then five at a time, which is more like one week's failures."""
    labels, draw = sorted({it for _, it in questions}), random.Random(0)
    fives = [
        measured([it for it in questions if it[1] in chosen]) for chosen in (draw.sample(labels, 5) for _ in range(50))
    ]
    figures = {
        f"{len(labels)} topics, {len(questions)} questions": measured(questions),
        "5 topics": list(map(statistics.fmean, zip(*fives, strict=True))),
    }
    return [
        [f"{name}, {what}", *(f"{it:.2f}" for it in values)]
        for what, values in figures.items()
        if not math.isnan(values[-1])
    ]


def unrelated(questions: Labelled) -> str:
    """Of one question from each topic, the share that is wrongly put in a group."""
    draw = random.Random(0)
    draws = ({label: (text, label) for text, label in draw.sample(questions, len(questions))} for _ in range(50))
    return f"{statistics.fmean(measured(list(it.values()))[3] for it in draws):.0%}"


def cause(questions: Sequence[dict], corpus: Sequence[dict]) -> list[str]:
    """With the question's own paragraph, and with the three likest paragraphs of other articles."""
    texts, found, missing = {it["id"]: it["text"] for it in corpus}, [], []
    terms_in = {it: terms(it) for it in texts.values()}
    for row in questions:
        question, own = row["question"], row["relevant_ids"][0]
        others = [text for key, text in texts.items() if article_of(key) != article_of(own)]
        asked = terms(question)
        found.append(is_on_the_subject(question, [texts[own]]) is True)
        likest = sorted(
            others, key=lambda it: -(sum(weight for term, weight in asked.items() if term in terms_in[it]))
        )[:3]
        missing.append(is_on_the_subject(question, likest) is False)
    return [f"{statistics.fmean(it):.0%}" for it in (found, missing)]


def main(data: Path, development: bool) -> None:
    sets, causes = {}, []
    for language in ("en", "zh"):
        rows = rows_of(data / f"questions-{language}-xquad.jsonl")
        rows = [it for it in rows if article_of(it["relevant_ids"][0]) % 2 != development]
        sets[f"XQuAD {language}"] = [(it["question"], article_of(it["relevant_ids"][0])) for it in rows]
        causes.append([f"XQuAD {language}", *cause(rows[:100], rows_of(data / f"corpus-{language}-xquad.jsonl"))])
    for language in () if development else ("en", "zh"):
        support = {(it["question"], it["field"]) for it in rows_of(data / "support-answers.jsonl")}
        sets[f"Support {language}"] = sorted(it for it in support if language_of(it[0]) == language)
    groups = [row for name, it in sets.items() for row in grouping(name, it)]
    print_table(["Questions", "Precision", "Recall", "F1", "In some topic", "Precision of those"], groups)
    print_table(["Questions", "Unrelated ones grouped"], [[name, unrelated(it)] for name, it in sets.items()])
    print_table(["Questions", "Own paragraph is on the subject", "Other articles' are not"], causes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the XQuAD files and support-answers.jsonl")
    parser.add_argument(
        "--development", action="store_true", help="use the even articles, on which settings are chosen"
    )
    main(**vars(parser.parse_args()))
