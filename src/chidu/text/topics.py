"""Group questions by the words that they share, in Chinese and English, with no model."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chidu.text.words import FUNCTION_PHRASES, FUNCTION_WORDS, fold, is_han, stem, tokens

_COURTESY = re.compile(
    r"\b(?:hi|hello|hey|dear|good (?:morning|afternoon|evening|day)|thanks?|thx|cheers|regards|sorry|excuse|kindly|pls"
    r"|plz|a lot|in advance|(?:quick |short )?questions?|(?:support |customer service )?team|guys|folks|sir|madam|tell"
    r"|ask(?:ing)?|know|let|help|wonder(?:ing)?|want(?:ed)?|need|(?<=d )like|possible|appreciated?|i'(?:m|d|ve|ll))\b"
    r"|[你您]好|早上好|哈喽|在吗|\b亲亲?\b|\b客服\b|麻烦|打扰|不好意思|请问|请教|想(?:问|咨询|了解|知道)|(?:问|咨询|了解)?一下|帮[我忙]|告诉"
    r"|谢谢|感谢|多谢|辛苦|[哦啦]"
)
"""How a customer wraps a question. It can be longer than the question, and says nothing of its subject."""
_OF_A_CHARACTER, _OF_A_NUMBER = 0.6, 0.3
"""The weight of a single Chinese character, and of a number, where a word or a pair of characters has 1."""
_LEAST_ALIKE, _SURELY_ALIKE, _OVER_CHANCE = 0.025, 0.1, 1.5
"""Two groups merge if their mean likeness is this many times what chance gives them, within those two bounds."""
_CLOSE_PAIR = 0.25
"""The likeness that makes two questions a topic. A few share a word by accident, so more questions need less."""


def terms(text: str) -> dict[str, float]:
    """A text's content words, each with its weight. Chinese has no spaces, so its terms are characters and pairs."""
    found: dict[str, float] = {}
    for stretch in FUNCTION_PHRASES.split(_COURTESY.sub(" the ", fold(text))):
        last = ""
        for token in tokens(stretch):
            if token in FUNCTION_WORDS:
                last = ""
            elif is_han(token):
                found |= {token: _OF_A_CHARACTER} | ({last + token: 1} if last else {})
                last = token
            else:
                found[stem(token)], last = _OF_A_NUMBER if token[0].isdigit() else 1, ""
    return found


def share_found(question: str, text: str) -> float | None:
    """The share of a question's terms that a text has, or None if it has no terms."""
    asked, there = terms(question), terms(text)
    return sum(weight for it, weight in asked.items() if it in there) / sum(asked.values()) if asked else None


def group_questions(questions: Sequence[str]) -> list[list[int]]:
    """The places of the questions in each group, the most typical first. One that is like no other is alone."""
    places: defaultdict[str, list[int]] = defaultdict(list)
    for place, question in enumerate(questions):
        places[" ".join(tokens(question)) or question].append(place)
    copies = list(places.values())
    likeness, times = _likeness([questions[it[0]] for it in copies]), np.array(list(map(len, copies)))
    groups = []
    for members in _clusters(likeness):
        typical = np.argsort(-(likeness[np.ix_(members, members)] @ times[members] + times[members]), kind="stable")
        groups.append([place for it in typical for place in copies[members[it]]])
    return groups


def _likeness(questions: Sequence[str]) -> NDArray[np.float64]:
    """The cosine of each two, with rare terms weighing more, and zeros on the diagonal."""
    each = list(map(terms, questions))
    having = Counter(term for its in each for term in its)
    postings: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for place, its in enumerate(each):
        # Mildly, since the word that most failures share may be just what they are about.
        weights = {it: weight * math.sqrt(math.log(1 + len(each) / having[it])) for it, weight in its.items()}
        length = math.hypot(*weights.values())
        for term, weight in weights.items():
            postings[term][place] = weight / length
    likeness = np.zeros((len(each), len(each)))
    for posting in (it for it in postings.values() if len(it) > 1):
        places, values = list(posting), list(posting.values())
        likeness[np.ix_(places, places)] += np.outer(values, values)
    np.fill_diagonal(likeness, 0)
    return likeness


def _clusters(likeness: NDArray[np.float64]) -> list[list[int]]:
    """Average linkage, cut wherever a merger would join groups that share no more than common words."""
    import fastcluster  # It loads SciPy, where that is installed.

    size, degrees = len(likeness), likeness.sum(axis=1)
    nodes = {it: _Node([it], 0, [[it]]) for it in range(size)}
    if total := degrees.sum():
        mergers = fastcluster.linkage(np.maximum(1 - likeness[np.triu_indices(size, 1)], 0), "average")
        for number, (one, other, distance, _) in enumerate(mergers, size):
            if one in nodes and other in nodes:
                by_chance = degrees[nodes[one].members].mean() * degrees[nodes[other].members].mean() / total
                if 1 - distance >= min(max(_OVER_CHANCE * by_chance, _LEAST_ALIKE), _SURELY_ALIKE):
                    nodes[number] = nodes.pop(one).joined(nodes.pop(other), 1 - distance)
    return [group for node in nodes.values() for group in node.groups]


class _Node(NamedTuple):
    members: list[int]
    likeness: float
    """The sum over its pairs."""
    groups: list[list[int]]
    """Itself if it is close enough to be a topic, else the groups within it."""

    def joined(self, other: "_Node", between: float) -> "_Node":
        members = self.members + other.members
        likeness = self.likeness + other.likeness + between * len(self.members) * len(other.members)
        is_close = likeness / math.comb(len(members), 2) >= _CLOSE_PAIR / math.sqrt(len(members) - 1)
        return _Node(members, likeness, [members] if is_close else self.groups + other.groups)
