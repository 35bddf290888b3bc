"""Read promptfoo's tests: a list of them, a table with `__expected` columns, or a whole promptfooconfig."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from chidu.datasets import limits
from chidu.datasets.aliases import field_named, sounds_like_a_question
from chidu.datasets.assertions import ASSERTIONS, from_cell
from chidu.datasets.columns import ColumnNames
from chidu.datasets.errors import BadInputError, Notes, excerpt, item_place
from chidu.datasets.exports.links import Links, is_link, is_script
from chidu.datasets.json_files import place_of
from chidu.datasets.nesting import at_path, with_paths
from chidu.datasets.signs import is_promptfoo_test
from chidu.datasets.values import SourceRow, is_blank, row_from_object, to_json_value, to_text
from chidu.i18n import Phrase
from chidu.models.case import ASSERTION_SET

Test = dict[str, Any]

_SPECIAL = re.compile(
    r"__(?:expected\d*|description|metadata:.*|providerOutput|threshold|metric|prefix|suffix|config:.*)",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
_TEMPLATE = re.compile(r"\{[{%]")
_REFERENCES = ("factuality", "model-graded-factuality")
_LIKELY_QUESTIONS = ("message", "user_message", "text")
_OF_TESTS = Phrase("combinations of one test's vars", "单个测试的变量组合数")
_OF_ASSERTIONS = Phrase("assertions in one test", "单个测试的断言数")
_OF_CHARACTERS = Phrase("characters in a filled template", "模板展开后的字符数")
_MOST_ASSERTIONS = 10_000
_TAKEN_FOR_THE_QUESTION = Phrase("The variable {name} is read as the question.", "已把变量 {name} 当作问题。")
_ONLY_TESTS = Phrase(
    "Only the tests of a promptfooconfig are read. Its prompts and providers are not used: the app is the --target.",
    "只读取 promptfooconfig 中的测试，不使用其中的 prompts 和 providers；被测应用由 --target 指定。",
)
_NO_VARS = Phrase(
    "the test has no vars, so there is nothing to ask. Add vars: {question: TEXT}",
    "该测试没有 vars，因此没有可提的问题。请添加 vars: {question: 文字}",
)
_NOT_AN_OBJECT = Phrase("{key} must be an object, not {found}", "{key} 必须是对象，不能是 {found}")
_NO_TEMPLATE = Phrase(
    "$ref {found} leads to nothing in this file. Write the assertion in its place",
    "$ref {found} 在本文件中找不到对应内容。请直接写入该断言",
)


def has_special_columns(values: Mapping[str, object]) -> bool:
    return any(column.startswith("__") and _SPECIAL.fullmatch(column) for column in values)


class Promptfoo:
    """Turns tests into rows: a column for each variable, `reference` for factuality, and `assertions` for the rest."""

    def __init__(self, names: ColumnNames, notes: Notes, links: Links) -> None:
        self._names = names
        self._notes = notes
        self._links = links
        self._config: Mapping[str, object] = {}
        self._counted = 0

    def config_rows(self, row: SourceRow) -> Iterator[SourceRow]:
        self._config = config = row.values
        if config.keys() & {"prompts", "providers", "targets"}:
            self._notes.add(_ONLY_TESTS)
        default = self._object(config, "defaultTest")
        for test in self._tests(config.get("tests")):
            yield from self._placed_rows(test, [default])
        for scenario in self._tests(config.get("scenarios")):
            tests = list(self._tests(scenario.values.get("tests"))) or [SourceRow(scenario.place, {})]
            for setting, test in itertools.product(self._tests(scenario.values.get("config")), tests):
                yield from self._placed_rows(test, [default, setting.values])

    def test_rows(self, row: SourceRow) -> Iterator[SourceRow]:
        return self._rows(row, [])

    def _placed_rows(self, row: SourceRow, defaults: list[Test]) -> Iterator[SourceRow]:
        try:
            yield from self._rows(row, defaults)
        except BadInputError as error:
            raise error.at(row.place) from None

    def _tests(self, given: object) -> Iterator[SourceRow]:
        for number, item in enumerate(_as_list(given), 1):
            if isinstance(item, str) or (isinstance(item, Mapping) and "path" in item):
                yield from self._links.rows(item if isinstance(item, str) else to_text(item["path"]))
            else:
                yield row_from_object(place_of(item, item_place(number)), item)

    def _object(self, holder: Mapping[str, Any], key: str) -> dict[str, Any]:
        given = holder.get(key)
        found = self._links.content(given) if isinstance(given, str) and given else given or {}
        if not isinstance(found, Mapping):
            raise BadInputError(_NOT_AN_OBJECT.fill(key=key, found=excerpt(found)))
        return {to_text(name): it for name, it in found.items()}

    def _rows(self, row: SourceRow, defaults: list[Test]) -> Iterator[SourceRow]:
        is_a_test = is_promptfoo_test(row.values) or row.values.keys() <= {"description", "vars", "assert", "metadata"}
        own = self._from_test(row.values) if is_a_test else self._from_table(row.values)
        test = self._merged([*defaults, own])
        if not test["vars"]:
            raise BadInputError(_NO_VARS)
        for given in _combinations(test["vars"], expands=not test["options"].get("disableVarExpansion")):
            read = {name: self._links.content(it, parse=False) if is_link(it) else it for name, it in given.items()}
            variables = {name: _filled(it, read) if isinstance(it, str) else it for name, it in read.items()}
            yield row._replace(values=self._columns(test, variables, own["vars"]))

    def _from_test(self, values: Mapping[str, object]) -> Test:
        """Keys beside `vars` that name a field, such as `id` or `question`, count as variables."""
        beside = {key: it for key, it in values.items() if key != "metadata" and self._names.field_of(key)}
        return {**values, "vars": beside | self._object(values, "vars")}

    def _from_table(self, values: Mapping[str, object]) -> Test:
        test: Test = {"vars": {}, "assert": [], "metadata": {}}
        for column, value in values.items():
            name, _, key = column.removeprefix("__").partition(":")
            if self._names.is_chosen(column) or not _SPECIAL.fullmatch(column):
                test["vars"][column] = value
            elif not (text := to_text(value)):
                continue
            elif name.lower().startswith("expected"):
                test["assert"].append(from_cell(text))
            elif name == "metadata" and key.endswith("[]"):
                test["metadata"][key[:-2]] = [it.strip().replace("\\,", ",") for it in re.split(r"(?<!\\),", text)]
            elif name == "metadata":
                test["metadata"][key] = text
            else:
                test[name] = text
        return test

    def _merged(self, tests: list[Test]) -> Test:
        """A test on top of its defaults, whose assertions come first."""
        merged: Test = {key: it for test in tests for key, it in test.items()}
        for key in ("vars", "options", "metadata"):
            merged[key] = {name: it for test in tests for name, it in self._object(test, key).items()}
        inherited = tests[-1:] if merged["options"].get("disableDefaultAsserts") else tests
        return merged | {"assert": [it for test in inherited for it in _as_list(test.get("assert"))]}

    def _columns(self, test: Test, variables: dict[str, Any], own: Mapping[str, object]) -> dict[str, object]:
        self._counted = 0
        assertions = self._assertions(test["assert"], variables, test["options"], 0)
        if test.get("assertScoringFunction"):
            assertions.append({"type": "assertScoringFunction"})
        references = [it for it in assertions if _is_a_reference(it)]
        assertions = [it for it in assertions if not _is_a_reference(it)]
        if assertions and not is_blank(test.get("threshold")):
            assertions = [{"type": ASSERTION_SET, "threshold": test["threshold"], "assert": assertions}]
        metadata = test["metadata"] | ({"description": test["description"]} if test.get("description") else {})
        columns = with_paths(variables | {"vars": variables, "metadata": metadata}, self._names.chosen.values())
        columns = {name: it for name, it in columns.items() if name != "vars"}
        operands = set(_VARIABLE.findall(str(test["assert"])))
        for name in variables:  # What an assertion looks for is not thereby a right answer.
            is_taken = name in operands or (name == "reference" and references)
            if is_taken and field_named(name) in ("reference", "answer") and not self._names.is_chosen(name):
                metadata[name] = columns.pop(name)
        if asked := self._question_among([it for it in own if it not in operands] or list(own), variables):
            self._notes.add(_TAKEN_FOR_THE_QUESTION, name=excerpt(asked))
            columns["question"] = columns.pop(asked, variables[asked])
        if references:
            columns["reference"] = [it["value"] for it in references]
            columns |= {"reference_match": "all"} if len(references) > 1 else {}
        if test.get("providerOutput") is not None:
            said = test["providerOutput"]
            columns["response"] = said if isinstance(said, str) else json.dumps(to_json_value(said), ensure_ascii=False)
        return columns | {ASSERTIONS: assertions}

    def _question_among(self, candidates: list[str], variables: Mapping[str, object]) -> str | None:
        """The variable to take for the question, where none has its name."""
        if self._names.has_own("question") or "question" in map(field_named, variables):
            return None
        unknown = [it for it in candidates if not self._names.field_of(it)]
        likely = [it for it in unknown if sounds_like_a_question(it) or it in _LIKELY_QUESTIONS] or unknown
        return likely[0] if len(likely) == 1 else None

    def _assertions(self, given: object, variables: Test, options: Test, depth: int) -> list[Test]:
        """Fill in each assertion. What chidu cannot do is marked in its type, as in `contains+template`."""
        if depth > limits.NESTING:
            raise limits.too_deep()
        found: list[Test] = []
        for item in _as_list(given):
            self._counted += 1
            limits.check(self._counted, _MOST_ASSERTIONS, _OF_ASSERTIONS)
            if isinstance(item, str) and is_link(item):
                found += self._assertions(self._links.content(item), variables, options, depth + 1)
            elif isinstance(item, Mapping) and "$ref" in item:
                pointer = to_text(item["$ref"])
                if (target := at_path(self._config, pointer.removeprefix("#/").replace("/", "."))) is None:
                    raise BadInputError(_NO_TEMPLATE.fill(found=excerpt(pointer)))
                found += self._assertions(target, variables, options, depth + 1)
            elif isinstance(item, Mapping) and item.get("type") == ASSERTION_SET:
                found.append({**item, "assert": self._assertions(item.get("assert"), variables, options, depth + 1)})
            else:
                written = from_cell(item) if isinstance(item, str) else row_from_object("assert", item).values
                found.append(self._assertion(written, variables, options))
        return found

    def _assertion(self, item: Test, variables: Test, options: Test) -> Test:
        kind, value, marks = to_text(item.get("type")), item.get("value"), dict[str, None]()

        def filled(text: Any) -> object:
            if not isinstance(text, str):
                return text
            if is_link(text) and not is_script(text):
                return self._links.content(text)
            if is_link(text) and kind not in ("javascript", "python", "ruby"):
                marks["+script"] = None
            if _TEMPLATE.search(_filled(text, variables, blank=True)):
                marks["+template"] = None
            return _filled(text, variables)

        value = list(map(filled, value)) if isinstance(value, list) else filled(value)
        if item.get("transform") or options.get("transform") or options.get("postprocess"):
            marks["+transform"] = None
        if kind.endswith("llm-rubric") and (item.get("rubricPrompt") or options.get("rubricPrompt")):
            marks["+rubricPrompt"] = None
        return item | {"type": kind and kind + "".join(marks), "value": value, "transform": None}


def _is_a_reference(assertion: Test) -> bool:
    return assertion["type"] in _REFERENCES and assertion.get("weight") != 0


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def _combinations(variables: Test, *, expands: bool) -> Iterator[Test]:
    """A variable that lists texts makes a test of each."""
    lists = {
        key: it for key, it in variables.items() if expands and isinstance(it, list) and it and isinstance(it[0], str)
    }
    limits.check(math.prod(map(len, lists.values())), limits.ROWS, _OF_TESTS)
    return (variables | dict(zip(lists, picked, strict=True)) for picked in itertools.product(*lists.values()))


def _filled(text: str, variables: Test, *, blank: bool = False) -> str:
    """Put each `{{name}}`'s value in its place, or with `blank` take it out. Any other template stays as written."""
    size = len(text)

    def value_of(found: re.Match[str]) -> str:
        nonlocal size
        value = at_path(variables, found[1])
        if value is None or isinstance(value, Mapping | list):
            return found[0]
        written = "" if blank else value if isinstance(value, str) else to_text(value)
        limits.check(size := size + len(written), limits.CELL_CHARACTERS, _OF_CHARACTERS)
        return written

    return _VARIABLE.sub(value_of, text)
