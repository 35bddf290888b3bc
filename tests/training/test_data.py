import corpus
import pytest
from judge_agreement import COURTESIES
from scenarios import read_scenarios
from support import write

from chidu.text.words import tokens


def test_no_field_or_question_is_in_two_parts():
    for name in ("field_name", "question"):
        parts = [{getattr(it, name) for it in corpus.scenarios(part)} for part in corpus.PARTS]
        assert all(parts) and len(set().union(*parts)) == sum(map(len, parts))


def test_nor_is_one_of_the_tool_results():
    parts = [{it.field_name for it in corpus.tool_scenarios(part)} for part in corpus.PARTS]
    assert all(parts) and len(set().union(*parts)) == sum(map(len, parts))


def test_the_benchmarks_courtesies_are_not_training_phrases():
    known = {tuple(tokens(it)) for it in corpus.phrases("filler")}
    used = [text for own in COURTESIES.values() for texts in own for text in texts]
    assert [it for it in used if tuple(tokens(it)) in known] == []


def test_a_set_without_a_licence_is_only_measured(tmp_path):
    rows = "".join(f'{{"group": "{number}"}}\n' for number in range(60))
    for name in (corpus.MEASURE_ONLY, "correctness-other"):
        write(tmp_path / f"{name}.jsonl", rows)
    found = {part: corpus.public_sets(tmp_path, part) for part in corpus.PARTS}
    assert [part for part in found if corpus.MEASURE_ONLY in found[part]] == ["test"]
    assert sum(len(sets["correctness-other"]) for sets in found.values()) == 60


def test_marks_are_read(tmp_path):
    write(tmp_path / "a.txt", "# field: f\nQ: q\nC*: c\nR: r\nA+: <<Hi!>> {{9=>8@number!}} days{{, free@invented}}")
    ((answer,),) = (it.answers for it in read_scenarios(tmp_path / "a.txt"))
    assert answer.text == "Hi! 9 days, free"
    assert [(it.role, it.swap, it.breaks_correctness) for it in answer.pieces if it.kind] == [
        ("claim", "8", True),
        ("bad", None, False),
    ]


@pytest.mark.parametrize("answer", ["{{a@typo}}", "{{a=>@number}}", "<<open", "<<a {{b@row}}>>"])
def test_a_malformed_mark_is_refused_with_its_line(tmp_path, answer):
    write(tmp_path / "a.txt", f"# field: f\nQ: q\nR: r\nA+: {answer}")
    with pytest.raises(ValueError, match=r"a\.txt:4"):
        read_scenarios(tmp_path / "a.txt")
