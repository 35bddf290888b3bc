"""One epoch's inputs and targets, drawn from the scenarios and the public sets."""

import difflib
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import corpus
from scenarios import Answer, Piece, Scenario

from chidu.judges.keyless import excerpts
from chidu.judges.keyless.encoding import Encoder, Hint, Input
from chidu.models.verdict import JudgeRequest
from chidu.text.answers import Part
from chidu.text.wording import in_the_units_of, wording
from chidu.text.words import language_of

TOGETHER = 7
"""How many hypotheses may share a premise. That saves time in training; the judge itself reads one."""
SHORT = 30
"""In tokens."""
_NOT_CONTRADICTIONS = ("invented", "premise")
_RELEVANCE = {"+": (1, 1), "-": (1, 1), "?": (1, None), "~": (1, 0), "x": (0, 0), "0": (None, None)}
"""By grade: whether the answer is on the subject, and whether it gives what was asked."""


@dataclass
class Sample:
    """A premise with one or more hypotheses, which cannot see each other."""

    ids: list[int]
    hints: list[int]
    blocks: list[tuple[int, int]] = field(default_factory=list)
    """The tokens of each hypothesis."""
    targets: list[tuple[str, str, Sequence[int], float, float]] = field(default_factory=list)
    """The output, how its tokens are pooled (`any`, `mean` or `each`), the tokens, the label and its weight."""


@dataclass(frozen=True)
class Hypothesis:
    pieces: Sequence[Piece]
    role: Hint = Hint.CLAIM
    is_bad: bool | None = None
    """Given when it is only known that something in it is unsupported, or that nothing is."""

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


def _whole(text: str, role: Hint, is_bad: bool) -> Hypothesis:
    return Hypothesis([Piece(text, "unmarked")], role, is_bad)


class Sampler:
    def __init__(self, encoder: Encoder, public: Path, seed: int) -> None:
        self.encoder, self.random = encoder, random.Random(seed)
        self.scenarios, self.public = corpus.scenarios("train"), corpus.public_sets(public, "train")
        self.of_tools = corpus.tool_scenarios("train")
        self.junk, self.gaps = corpus.phrases("junk"), corpus.phrases("gap")

    def epoch(self, number: int) -> list[Sample]:
        samples = [it for scenario in self.scenarios for it in (*self._support(scenario), *self._grading(scenario))]
        for name, rows in self.public.items():
            if name.startswith("correctness"):
                samples += [it for row in rows for it in self._public_grading(row)]
            else:  # These rows are long, so each is left out of some epochs: more, if its mistakes are not marked.
                cycle = 3 if "spans" in rows[0]["meta"] else 2
                rows = [row for at, row in enumerate(rows) if (at + number) % cycle]
                samples += [it for row in rows for it in self._public_support(row)]
        self.random.shuffle(samples)
        return samples

    def tools_epoch(self, number: int) -> list[Sample]:
        """The tool results, mixed with as many tokens of the first stage, so that it is not forgotten."""
        samples = [it for scenario in self.of_tools for it in self._tool_support(scenario)]
        tokens_left = sum(len(it.ids) for it in samples)
        for sample in self.epoch(number):
            if (tokens_left := tokens_left - len(sample.ids)) < 0:
                break
            samples.append(sample)
        self.random.shuffle(samples)
        return samples

    def _tool_support(self, scenario: Scenario) -> Iterator[Sample]:
        """The calls keep their order, since a retry undoes a failure. Some follow a call about something else."""
        other = self.random.choice(self.of_tools)
        is_mixed = self._chance(0.25) and other.field_name != scenario.field_name
        chunks = [*other.contexts[:1] * is_mixed, *scenario.contexts]
        found = [Hypothesis(variant.pieces) for it in scenario.answers for variant in self._variants(it)]
        self.random.shuffle(found)
        return self._support_sample(chunks, scenario.question, found[:TOGETHER])

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def _variant(self, answer: Answer, swaps: int, only_key: bool = False) -> Answer:
        """The answer with the wrong half of so many of its pairs."""
        pairs = [
            at for at, it in enumerate(answer.pieces) if it.swap is not None and (it.breaks_correctness or not only_key)
        ]
        chosen = self.random.sample(pairs, min(swaps, len(pairs)))
        broken = answer.grade == "+" and any(answer.pieces[at].breaks_correctness for at in chosen)
        pieces = [Piece(it.swap, "bad", it.kind) if at in chosen else it for at, it in enumerate(answer.pieces)]
        return Answer("-" if broken else answer.grade, tuple(it for it in pieces if it.text))

    def _variants(self, answer: Answer) -> list[Answer]:
        """Both halves of a pair teach most in one step, where all else cancels. Only short ones are worth the time."""
        if excerpts.length(answer.text) < SHORT and self._chance(0.5) and (twin := self._variant(answer, 1)) != answer:
            return [answer, twin]
        return [self._variant(answer, self.random.choice((0, 0, 0, 1, 1, 2)))]

    def _support(self, scenario: Scenario) -> Iterator[Sample]:
        if not scenario.contexts:
            return
        order = self.random.sample(range(len(scenario.contexts)), len(scenario.contexts))
        chunks = [scenario.contexts[at] for at in order]
        useful = scenario.useful and [scenario.useful[at] for at in order]
        if self._chance(0.1) and (other := self.random.choice(self.scenarios)).contexts:
            at = self.random.randint(0, len(chunks))
            chunks.insert(at, other.contexts[0])
            useful = useful and [*useful[:at], False, *useful[at:]]
        found = [Hypothesis(variant.pieces) for it in scenario.answers for variant in self._variants(it)]
        found.append(_whole(scenario.reference, Hint.STATEMENT, not scenario.covered))
        if self._chance(0.15):
            found.append(self._copied(chunks))
        self.random.shuffle(found)
        passes = -(-len(found) // TOGETHER)
        for at in range(passes):
            yield from self._support_sample(chunks, scenario.question, found[at::passes], useful)
        if scenario.covered and useful and self._chance(0.4):
            missing = self.random.choice([at for at, it in enumerate(useful) if it])
            if rest := chunks[:missing] + chunks[missing + 1 :]:
                missed = [_whole(scenario.reference, Hint.STATEMENT, True)]
                yield from self._support_sample(
                    rest, scenario.question, missed, useful[:missing] + useful[missing + 1 :]
                )

    def _copied(self, chunks: list[str]) -> Hypothesis:
        """A sentence of the evidence, word for word or with another number."""
        text = self.random.choice(excerpts.excerpts(chunks)).text
        numbers = list(re.finditer(r"(?<![\d.:])[1-9]\d{0,3}(?![\d.:])", text))
        if not numbers or self._chance(0.5):
            return Hypothesis([Piece(text)], self.random.choice((Hint.CLAIM, Hint.STATEMENT)))
        number = self.random.choice(numbers)
        others = {*re.findall(r"[1-9]\d{0,3}", " ".join(chunks)), str(2 * int(number[0]))} - {number[0]}
        wrong = Piece(self.random.choice(sorted(others)), "bad", "number")
        return Hypothesis([Piece(text[: number.start()]), wrong, Piece(text[number.end() :])])

    def _support_sample(
        self,
        chunks: Sequence[str],
        question: str,
        hypotheses: Sequence[Hypothesis],
        useful: Sequence[bool] | None = None,
    ) -> Iterator[Sample]:
        texts = [it.text for it in hypotheses]
        question = excerpts.asked(JudgeRequest(question=question))
        evidence = excerpts.by_chunk(
            excerpts.Index(excerpts.excerpts(chunks)).most_relevant([*_sentences(texts), question])
        )
        sample, source = None, wording("\n".join(evidence.values()))
        for hypothesis, text in zip(hypotheses, texts, strict=True):
            if not (parts := next(excerpts.batches(excerpts.short_parts(text), 1.5 * excerpts.HYPOTHESIS), None)):
                continue
            claims = [in_the_units_of(source, it) for it in excerpts.spoken(parts)]
            given = self.encoder.for_support(list(evidence.values()), question, claims, hypothesis.role)
            start = given.hypothesis[0][0]
            sample = sample or Sample(list(given.ids[:start]), list(given.hints[:start]))
            shift = len(sample.ids) - start
            sample.blocks.append((len(sample.ids), len(given.ids) + shift))
            sample.ids += given.ids[start:]
            sample.hints += given.hints[start:]
            sample.targets += self._support_targets(hypothesis, parts, claims, given, shift)
            if useful and hypothesis.role is Hint.STATEMENT and hypothesis.is_bad is not None:
                for chunk, span in zip(evidence, given.premise, strict=True):
                    sample.targets.append(("useful", "mean", range(*span), useful[chunk - 1], 0.3 / len(evidence)))
        if sample:
            yield sample

    def _support_targets(
        self, hypothesis: Hypothesis, parts: Sequence[Part], claims: Sequence[str], given: Input, shift: int
    ) -> Iterator[tuple]:
        text, marks = hypothesis.text, [piece for piece in hypothesis.pieces for _ in piece.text]
        checked, bad, conflicts = [], [], []
        for part, said, (start, end) in zip(parts, claims, given.hypothesis, strict=True):
            tokens = range(start + shift, end + shift)
            own = marks[part.start : part.end]
            roles = {piece.role for piece in own}
            if "unmarked" not in roles or hypothesis.role is Hint.STATEMENT:
                is_filler = sum(piece.role in ("filler", "gap") for piece in own) > 0.7 * len(own)
                yield "filler", "mean", tokens, is_filler, 0.4 if is_filler else 0.1
            if part.role == "claim":
                checked += tokens
            if "bad" in roles and part.role == "claim":
                passage = self.encoder.passage(said)
                pairs = difflib.SequenceMatcher(None, text[part.start : part.end], passage.wording.text, False)
                places = {
                    passage.owners[at]
                    for change, a, a_end, b, b_end in pairs.get_opcodes()
                    for at in range(b, b_end)
                    if change != "insert" and own[min(a + at - b, a_end - 1)].role == "bad"
                }
                found = [tokens[at] for at in sorted(places)] or list(tokens)
                bad += found
                kind = next(piece.kind for piece in own if piece.role == "bad")
                conflicts.append(("conflict", "mean", found, kind not in _NOT_CONTRADICTIONS, 0.1))
        if not checked:
            return
        yield "bad", "any", checked, bool(bad) if hypothesis.is_bad is None else hypothesis.is_bad, 1.0
        if not hypothesis.is_bad:
            # A wrong word makes its neighbours doubtful, so they are left without a label.
            near = {token + step for token in bad for step in (-2, -1, 0, 1, 2)}
            if good := [token for token in checked if token not in near]:
                yield "bad", "each", good, False, 1.0
            if bad:
                yield "bad", "each", bad, True, 0.5
            yield from conflicts

    def _public_support(self, row: dict) -> Iterator[Sample]:
        if spans := [span["text"] for span in row["meta"].get("spans", ())]:
            kinds = {it["text"]: "entity" if "Conflict" in it["type"] else "invented" for it in row["meta"]["spans"]}
            split = re.split(f"({'|'.join(map(re.escape, spans))})", row["answer"])
            hypothesis = Hypothesis(
                [Piece(it, "bad", kinds[it]) if it in kinds else Piece(it, "unmarked") for it in split]
            )
        else:
            hypothesis = _whole(row["answer"], Hint.CLAIM, not row["label"])
        return self._support_sample(row["contexts"], row.get("question") or "", [hypothesis])

    def _grading(self, scenario: Scenario) -> Iterator[Sample]:
        question, reference = scenario.question, scenario.reference
        for answer in self.random.sample(scenario.answers, min(len(scenario.answers), 1 if scenario.contexts else 2)):
            varied = self._variant(answer, int(self._chance(0.4)), only_key=self._chance(0.8))
            # A wrong side remark that the reference does not speak of leaves the answer correct.
            yield self._grading_sample(question, varied.text, "" if self._chance(0.12) else reference, varied.grade)
        if self._chance(0.12) and (
            paired := [it for it in scenario.answers if it.grade == "+" and self._variant(it, 1, True).grade == "-"]
        ):
            model = self.random.choice(paired)
            varied = self._variant(model, int(self._chance(0.7)), only_key=True)
            yield self._grading_sample(
                question, varied.text, " ".join(excerpts.spoken(excerpts.short_parts(model.text))), varied.grade
            )
        if self._chance(0.13):
            other = self.random.choice(self.scenarios)
            stray = self.random.choice(other.answers)
            is_stray = other.field_name != scenario.field_name and stray.grade != "0" and len(stray.text) > 25
            text, grade = self.random.choice(
                [(self.random.choice(self.junk), "x"), (self.random.choice(self.gaps), "0")]
                + 2 * [(stray.text, "x")] * (is_stray and language_of(other.question) == language_of(question))
            )
            yield self._grading_sample(question, text, "" if self._chance(0.5) else reference, grade)

    def _public_grading(self, row: dict) -> Iterator[Sample]:
        said = wording(row["answer"])
        reference = max(row["reference"], key=lambda it: wording(it).share_in(said))
        sample = self._grading_sample(row["question"], row["answer"], reference, "+" if row["label"] else "?")
        yield sample if row["label"] else replace(sample, targets=[it for it in sample.targets if it[0] == "correct"])

    def _grading_sample(self, question: str, answer: str, reference: str, grade: str) -> Sample:
        question = excerpts.asked(JudgeRequest(question=question))
        gist = [in_the_units_of(wording(reference), it) for it in excerpts.gist(answer, question, reference)]
        given = self.encoder.for_grading(question, gist, reference)
        on_subject, full = _RELEVANCE[grade]
        labels = {"declined": grade == "0", "on_subject": on_subject, "full": full}
        targets = [(name, "mean", [0], label, 0.25) for name, label in labels.items() if label is not None]
        if reference:
            targets.append(("correct", "mean", [0], grade == "+", 1.0))
        return Sample(list(given.ids), list(given.hints), [], targets)


def _sentences(texts: Sequence[str]) -> list[str]:
    return [part.text for text in texts for part in excerpts.short_parts(text)]
