"""Fit the linear model that tells claims from filler and from admissions of not knowing."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import corpus
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from chidu.text import answers
from chidu.text.answers import PHRASE
from chidu.text.segments import clauses, plain_sentences

ROLES = ("claim", "filler", "gap")
SMALLEST_WEIGHT = 0.35


def labelled(text: str, roles: list[str]) -> Iterator[tuple[str, str]]:
    """The text's phrases and clauses, each with the role that nearly all of its characters have."""
    for sentence in plain_sentences(text):
        if sentence.kind != "row":
            for piece in dict.fromkeys([*PHRASE.findall(sentence.text), *clauses(sentence.text)]):
                at = sentence.text.index(piece)
                found = Counter(roles[offset] for offset in sentence.offsets[at : at + len(piece)])
                role, count = found.most_common(1)[0]
                if count >= 0.8 * len(piece) and role != "unmarked":
                    yield piece, "claim" if role == "bad" else role


def examples(part: str, public: Path) -> list[tuple[str, str]]:
    found = []
    for scenario in corpus.scenarios(part):
        for text in (scenario.reference, *scenario.contexts[:1]):
            found += labelled(text, ["claim"] * len(text))
        for answer in scenario.answers if scenario.contexts else ():
            found += labelled(answer.text, [piece.role for piece in answer.pieces for _ in piece.text])
    for answer in (it for scenario in corpus.tool_scenarios(part) for it in scenario.answers):
        found += labelled(answer.text, [piece.role for piece in answer.pieces for _ in piece.text])
    for rows in corpus.public_sets(public, part).values():
        found += [(text, "claim") for row in rows for text in row.get("reference", ())[:1]]
    if part == "train":
        found += [(text, role) for role in ROLES for text in corpus.phrases(role)]
        found += [it for text in corpus.phrases("filler") for it in labelled(text, ["filler"] * len(text))]
    # A phrase that is often said counts for more, but not without limit.
    return [it for it, count in Counter(found).items() for _ in range(min(count, 4))]


def train_phrases(public: Path) -> None:
    texts, roles = zip(*examples("train", public), strict=True)
    names = DictVectorizer()
    table = names.fit_transform([dict.fromkeys(it, len(it) ** -0.5) for it in map(answers.features, texts)])
    table = sparse.csc_matrix(table)

    def fit(columns):
        model = LogisticRegression(C=60, max_iter=400, class_weight={"claim": 1, "filler": 2, "gap": 2})
        model.fit(table[:, columns], roles)
        return (model.coef_[1:] - model.coef_[0]).T, model.intercept_[1:] - model.intercept_[0]

    columns = (table.getnnz(axis=0) >= 2).nonzero()[0]
    columns = columns[abs(fit(columns)[0]).max(axis=1) >= SMALLEST_WEIGHT]
    weights, bias = fit(columns)
    kept = {"": bias, **dict(zip(names.get_feature_names_out()[columns], weights, strict=True))}
    rounded = {name: values.round(1).tolist() for name, values in kept.items()}
    answers.WEIGHTS.write_text(json.dumps(rounded, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8")
