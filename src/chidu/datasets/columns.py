"""Decide which column holds which field."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from chidu.datasets.aliases import (
    AGENT_FIELDS,
    FIELDS,
    MAIN_FIELDS,
    NEUTRAL_ANSWER_NAMES,
    agent_field_named,
    field_named,
    field_of_a_turn,
    field_of_group,
    fold,
    sounds_like_a_category,
    sounds_like_a_question,
)
from chidu.datasets.assertions import ASSERTIONS
from chidu.datasets.dotted import dotted_fields, holds_results, main_field
from chidu.datasets.errors import BadInputError, Notes, excerpt, listing
from chidu.datasets.nesting import text_paths
from chidu.datasets.signs import is_evalscope, is_langfuse_trace
from chidu.datasets.values import is_blank, to_text
from chidu.i18n import Phrase
from chidu.models.case import ID_LENGTH, Case

_WITHOUT_A_QUESTION = ({"goal", "persona"}, {"goal", "facts"}, {"turn", "question"})
_TEXTS = ("question", "reference", "answer")
_NEVER_A_FIELD = ("system", "systemprompt", "reasoning", "rejected", "userdescription", "chatbotrole")

_ANSWER_IS_REFERENCE = Phrase(
    "Column {column} is read as the reference, since {answer} holds the app's answers.",
    "{answer} 列是应用的回答，因此把 {column} 列当作参考答案。",
)
_LIST_IS_REFERENCE = Phrase(
    "Column {column} holds lists, and is read as the references.", "{column} 列的内容是列表，已当作参考答案。"
)
_OUTRANKED = Phrase(
    "Column {winner} is read as the {field}, and {loser} is kept as metadata. Use --column to choose otherwise.",
    "{winner} 列用作 {field}，{loser} 列保留为元数据。如需更改，请使用 --column。",
)
_GOLD_CONTEXT = Phrase(
    "As in DeepEval, column {column} is read as the expected evidence, not as what was retrieved.",
    "按 DeepEval 的约定，{column} 列是应有的依据，而不是检索结果。",
)
_FIELD_NOT_FOUND = Phrase(
    "No {field} column was found. If it is one of {columns}, name it with --column {field}=NAME.",
    "没有找到 {field} 列。如果它是 {columns} 之一，请用 --column {field}=列名 指定。",
)
_TAKEN_FOR_THE_QUESTION = Phrase("Column {column} is read as the question.", "已把 {column} 列当作问题。")
_COULD_BE_TAGS = Phrase(
    "To break comparisons down by {column}, read it as tags: --column {choice}",
    "如需按 {column} 分类对比，请把它读作标签：--column {choice}",
)
_NO_QUESTION_COLUMN = Phrase(
    "no question column among {columns}. Name it with --column question=NAME "
    "(and likewise reference, answer and contexts), or add a header row",
    "在 {columns} 中没有找到问题列。请用 --column question=列名 指定（reference、answer、contexts 同理），或加上表头",
)
_NO_SUCH_COLUMN = Phrase(
    "--column {field}={wanted}: there is no such column. The columns are {columns}",
    "--column {field}={wanted}：没有这一列。现有的列是 {columns}",
)
_RIVALS = Phrase(
    "columns {columns} could each be the {field}. Choose one, as in --column {field}={first}",
    "{columns} 这几列都可能是 {field}。请选择一列，如 --column {field}={first}",
)

_NAMES = "# no no. nr nr. num number s/n serial serial_no seq index idx row 序号 序 题号 行号 序號 題號 行號"
_FOLDED_NAMES = frozenset(map(fold, _NAMES.split()))
_DIGEST = re.compile(rf"[0-9a-f]{{{ID_LENGTH}}}(?:~\d+)?")
_NUMBER = re.compile(r"[\w.-]{0,11}\d")


class ColumnNames:
    """The usual names together with the user's own mapping of fields to columns."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self.chosen: dict[str, str] = {}
        for name, column in (mapping or {}).items():
            field, known = field_named(to_text(name)) or agent_field_named(to_text(name)), (*FIELDS, *AGENT_FIELDS)
            if field not in known:
                raise BadInputError(
                    Phrase(
                        f"--column: there is no field {excerpt(name)}. The fields are {', '.join(known)}",
                        f"--column：没有 {excerpt(name)} 这个字段。可用的字段有 {', '.join(known)}",
                    )
                )
            if field in self.chosen or to_text(column) in self.chosen.values():
                raise BadInputError(
                    Phrase(
                        f"--column {name}={column}: a field or a column can be named only once. Drop one flag",
                        f"--column {name}={column}：每个字段、每一列都只能指定一次，请去掉其中一个",
                    )
                )
            self.chosen[field] = to_text(column)
        self._chosen_fields = {fold(column): field for field, column in self.chosen.items()}

    def field_of(self, column: str) -> str | None:
        """Guess a column's field from its name alone."""
        chosen = self._chosen_fields.get(fold(column)) if len(column) < 1000 else None
        return chosen or field_named(column) or main_field(column) or field_of_group(column)

    def has_own(self, field: str) -> bool:
        """Whether the user named a column for this field, other than one with the field's own name."""
        return self.chosen.get(field, field) != field

    def is_chosen(self, column: str) -> bool:
        return len(column) < 1000 and fold(column) in self._chosen_fields

    def count_known(self, columns: Iterable[object]) -> int:
        """How many of these name a field; 0 unless one of them is a main field."""
        texts = [it for it in columns if isinstance(it, str)]
        fields = [field for column in texts if (field := self.field_of(column))]
        if MAIN_FIELDS.intersection(fields):
            return len(fields)
        of_agents = {field for column in texts if (field := field_of_a_turn(column))}
        return len(of_agents) if any(it <= of_agents for it in _WITHOUT_A_QUESTION) else 0


@dataclass(frozen=True)
class ColumnLayout:
    """Which column of a file holds which field."""

    fields: dict[str, str]
    """The field of each column that has one. Two columns share a field only if no row has both."""
    joined_by_bars: frozenset[str]
    answers_may_be_references: bool
    chosen_for_agents: dict[str, str]
    """By field, the columns that the user named. Like all of an agent's columns, they are metadata too."""
    answer_column: str | None = None
    replies_are_references: bool = False
    """The user named the conversations as the reference, which is then each one's last reply."""


@dataclass
class ColumnSurvey:
    """What a pass over a sheet's rows found out about its columns."""

    first_row: Mapping[str, object]
    shapes: dict[tuple[str, ...], None]
    """The distinct sets of columns in its rows."""
    nested: bool = False
    """It holds LangSmith's examples."""
    lists: frozenset[str] = frozenset()
    """The columns named like `answer` that hold lists of texts, which no app answers with."""
    is_plain_chat: bool = False
    """It holds just conversations without tools, as a file for fine-tuning does."""
    has_assertions: bool = False

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for shape in self.shapes for column in shape))


def no_question_column(columns: Iterable[str]) -> BadInputError:
    return BadInputError(_NO_QUESTION_COLUMN.fill(columns=listing(columns)))


def plan_layout(survey: ColumnSurvey, names: ColumnNames, notes: Notes) -> ColumnLayout:
    """Assign columns to fields, once for the whole file."""
    shapes, columns = survey.shapes, survey.columns
    offered = [it for it in columns if it != ASSERTIONS or not survey.has_assertions]
    offered += [it for it in text_paths(survey.first_row) if it not in columns and not it.startswith(ASSERTIONS)]
    chosen = {find_column(column, field, columns, offered): field for field, column in names.chosen.items()}
    replies = [it for it, field in chosen.items() if field == "reference" and agent_field_named(it) == "messages"]
    chosen = {column: field for column, field in chosen.items() if column not in replies}
    assigned = {column: field for column in columns if (field := field_named(column))}
    opened = {path.partition(".")[0] for path in chosen if "." in path}
    for column in opened & assigned.keys():
        if assigned[column] in _TEXTS and isinstance(survey.first_row.get(column), Mapping | list):
            del assigned[column]  # The user has named the text that counts in it.
    assigned |= dotted_fields(columns, nested=survey.nested)
    results = holds_results(columns)
    if results and "example_id" in assigned:
        assigned.pop("id", None)  # The run's id, which is new every time.
    bars = {column for column in columns if fold(column) == "retrievalcontext"}
    if bars or _is_deepeval(columns):
        for column in (column for column in columns if fold(column) == "context"):
            bars.add(column)
            assigned[column] = "reference_contexts"
    for_agents = {field: column for column, field in chosen.items() if field in AGENT_FIELDS}
    assigned = {column: field for column, field in (assigned | chosen).items() if field not in AGENT_FIELDS}
    of_agents = {
        column: it
        for column in columns
        if column not in assigned and (it := chosen.get(column) or agent_field_named(column))
    }

    def is_neutral(column: str) -> bool:
        if column == "response" and column not in chosen:
            return is_evalscope(columns)
        is_open = fold(column) in NEUTRAL_ANSWER_NAMES and not is_langfuse_trace(columns)
        return is_open or (main_field(column) == "answer" and not results)

    if "reference" not in assigned.values():
        for column in sorted(survey.lists - chosen.keys()):
            assigned[column] = "reference"
            notes.add(_LIST_IS_REFERENCE, column=excerpt(column))
    if "reference" not in assigned.values():
        for shape in shapes:
            answers = [column for column in shape if assigned.get(column) == "answer"]
            written = [column for column in answers if not is_neutral(column)]
            for column in answers:
                if written and column not in written and column not in chosen:
                    assigned[column] = "reference"
                    notes.add(_ANSWER_IS_REFERENCE, column=excerpt(column), answer=excerpt(written[0]))
    for shape in shapes:
        _resolve_conflicts(shape, assigned, chosen, notes)

    found = set(assigned.values()) | ({"question"} if {"turns", "messages"} & set(of_agents.values()) else set())
    if "goal" in of_agents.values() and not any(map(sounds_like_a_question, columns)):
        found.add("question")  # Its users are simulated.
    unknown = [column for column in columns if column not in assigned and column not in of_agents and column in offered]
    unknown = [column for column in unknown if fold(column) not in _NEVER_A_FIELD and column not in opened]
    if "question" not in found and not ("answer" in found and found & {"contexts", "context_ids"}):
        # Only a last resort, so that a file with a plainer reading keeps it, and its cases their ids.
        if len(likely := list(filter(sounds_like_a_question, unknown))) != 1:
            raise no_question_column(offered)
        assigned[likely[0]] = "question"
        found.add("question")
        unknown.remove(likely[0])
        notes.add(_TAKEN_FOR_THE_QUESTION, column=excerpt(likely[0]))
    for column in bars - chosen.keys():
        if assigned.get(column) == "reference_contexts":
            notes.add(_GOLD_CONTEXT, column=excerpt(column))
    answers = [column for column, field in assigned.items() if field == "answer"]
    is_open = all(map(is_neutral, answers)) if answers else survey.is_plain_chat
    may_be_references = "reference" not in found and is_open and not replies
    if unknown and "question" not in found:
        notes.add(_FIELD_NOT_FOUND, field="question", columns=listing(unknown))
    is_graded = found & {"reference", "relevant_ids"} or may_be_references or replies or survey.has_assertions
    if not is_graded and (others := [column for column in unknown if fold(column) != "scenario"]):
        notes.add(_FIELD_NOT_FOUND, field="reference", columns=listing(others))
    if "tags" not in found and (category := next(filter(sounds_like_a_category, unknown), None)):
        notes.add(_COULD_BE_TAGS, column=excerpt(category), choice=shlex.quote(f"tags={category}"))
    answers += [column for column, field in of_agents.items() if field == "messages"]
    return ColumnLayout(
        assigned, frozenset(bars), may_be_references, for_agents, next(iter(answers), None), bool(replies)
    )


def _is_deepeval(columns: Iterable[str]) -> bool:
    folded = set(map(fold, columns))
    return "input" in folded and bool(folded & {"actualoutput", "expectedoutput", "sourcefile", "additionalmetadata"})


def find_column(wanted: str, field: str, columns: list[str], offered: Iterable[str] = ()) -> str:
    matches = [wanted] if wanted in columns else [column for column in columns if fold(column) == fold(wanted)]
    if len(matches) != 1:
        raise BadInputError(_NO_SUCH_COLUMN.fill(field=field, wanted=wanted, columns=listing(offered or columns)))
    return matches[0]


def _resolve_conflicts(
    shape: tuple[str, ...], assigned: dict[str, str], chosen: Mapping[str, str], notes: Notes
) -> None:
    """Leave one column to each field: the one the user chose, else the one with the field's own name."""
    by_field: dict[str, list[str]] = {}
    for column in shape:
        if column in assigned:
            by_field.setdefault(assigned[column], []).append(column)
    for field, rivals in by_field.items():
        if len(rivals) == 1:
            continue
        winners = [column for column in rivals if column in chosen] or [
            column for column in rivals if fold(column.rpartition(".")[2]) == fold(field)
        ]
        if len(winners) != 1:
            raise BadInputError(_RIVALS.fill(columns=listing(rivals), field=field, first=shlex.quote(rivals[0])))
        for loser in rivals:
            if loser != winners[0]:
                del assigned[loser]
                if winners[0] not in chosen:
                    notes.add(_OUTRANKED, winner=excerpt(winners[0]), field=field, loser=excerpt(loser))


def running_number(case: Case) -> tuple[str, str] | None:
    """The column's heading and the row's number, unless the sheet gave the case an id to go by."""
    for column, value in case.metadata.items() if _DIGEST.fullmatch(case.id) else ():
        if is_numbering(column) and _NUMBER.fullmatch(str(value)):
            return column, str(value)
    return None


def case_name(case: Case) -> str:
    """Name a case as the sheet's author knows it, such as 序号 12."""
    return " ".join(running_number(case) or [case.id])


def is_only_numbered(values: Mapping[str, object], names: ColumnNames) -> bool:
    """Whether a row was numbered ahead of use, and has nothing in it but that or an id."""
    numbered = False
    for column, value in values.items():
        if not is_blank(value):
            field = names.field_of(column)
            if not (numbered := field == "id" or (field is None and is_numbering(column))):
                break
    return numbered


def is_numbering(column: str) -> bool:
    return len(column) < 200 and fold(column) in _FOLDED_NAMES
