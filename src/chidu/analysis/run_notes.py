"""Notice what a run's figures would hide, such as failed scores or ids that never match."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from chidu.analysis.results import Result
from chidu.datasets.columns import case_name
from chidu.i18n import MOST_NAMED, Phrase, first_few
from chidu.metrics.base import ids_only
from chidu.metrics.registry import find_builtin

_IDS_NEVER_MATCH = Phrase(
    "No retrieved id ever matched a relevant id (retrieved {retrieved!r}, expected {relevant!r}). Check that the "
    "cases use the ids that the app returns.",
    "检索到的 id 与相关 id 无一相同（检索到 {retrieved!r}，期望 {relevant!r}）。请确认两者是同一种 id。",
)
_NO_CHUNK_TEXT = Phrase(
    "The chunks of {count} trial(s) have ids but no text, so those answers were not checked for faithfulness. "
    "Have the app return the text. For FastGPT, use a key that may read the dataset.",
    "有 {count} 次作答的片段只有 id，没有正文，因此没有检查这些回答的忠实度。"
    "请让应用返回正文；FastGPT 请使用有权读取知识库的密钥。",
)
_NEVER_CITED = Phrase(
    "No reply had any chunks, so retrieval was not scored. Either the app's citations are off, or it found nothing.",
    "所有回复都没有片段，因此没有评估检索。可能是应用关闭了引用，也可能是它什么都没检索到。",
)
_EXPECTED_EVIDENCE = Phrase(
    "No retrieval was reported for {count} trial(s), so faithfulness was judged against the data's own contexts. "
    "Those are the expected evidence and feed no retrieval metric.",
    "{count} 次运行没有提供检索结果，忠实度改为依据数据自带的上下文评判。它们是预期依据，不用于检索指标。",
)
_NO_CONTEXTS = Phrase(
    'The app reported no contexts, so retrieval was not scored. Return {"answer": ..., "contexts": [...]} to learn '
    "which stage is at fault.",
    '应用没有返回上下文，因此没有评估检索。返回 {"answer": ..., "contexts": [...]} 即可判断问题出在哪个环节。',
)
_ALWAYS_EMPTY = Phrase(
    "The app's retrieval was empty in every trial that reported one, and is scored as finding nothing. If it did find "
    "chunks, the retrieval metrics, faithfulness and the diagnoses are wrong: check what it returns as its contexts, "
    "or --target-contexts.",
    "应用每次返回的检索结果都是空的，已按“没有检索到内容”评分。如果实际检索到了片段，检索指标、忠实度和诊断都不可信："
    "请检查应用返回的上下文，或 --target-contexts。",
)
_NO_CALLS = Phrase(
    "No tool call was seen in any trial. If the app did call tools, the tool metrics are wrong: return its "
    '"messages" or "tool_calls", or trace its tools.',
    '所有运行中都没有发现工具调用。如果应用确实调用了工具，工具类指标就不可信：请返回 "messages" 或 "tool_calls"，'
    "或为工具添加链路追踪。",
)
_MISNAMED_TOOLS = Phrase(
    "The cases name {names}, which the app never called; it called {called}. If those are not its names for the tools, "
    "the tool metrics are wrong.",
    "用例中的 {names} 从未被调用，应用调用的是 {called}。如果这些不是工具的真实名称，工具类指标就不可信。",
)
_INPUT_KEY = Phrase(
    "Every call to the app failed. If it takes a dict, name the question's key with --input-key.",
    "对应用的每次调用都失败了。如果它接收的是字典，请用 --input-key 指明问题所在的键。",
)
ABOUT_PLACEHOLDERS = Phrase(
    "A note such as TBD counts as no reference. N/A is taken for the right answer; if it means that the app should "
    "decline, put no in a column named answerable.",
    "“待补充”之类的文字按没有参考答案处理。N/A 会被当作正确答案；如果它表示应当拒答，请添加“是否可回答”"
    "（answerable）列并填“否”。",
)
_PLACEHOLDERS = Phrase(
    "The reference of {count} case(s) looks like a placeholder: {cases}. {advice}",
    "有 {count} 个用例的参考答案像是占位文字：{cases}。{advice}",
)
_ONE_GROUP = Phrase(
    "All cases share one group, so no interval can be given. A group is for cases that stand or fall together; "
    "use tags for categories.",
    "所有用例同属一个分组，无法给出置信区间。分组用于彼此相关的用例，类别请用标签。",
)
_FAILED = Phrase(
    "{count} score(s) failed with {kind}, in case {cases}: {reason}",
    "{count} 项评分失败（{kind}），用例 {cases}：{reason}",
)
_ERRORS_OF_A_WRONG_INPUT = ("TypeError", "KeyError", "ValueError")


class RunNotes:
    def __init__(self) -> None:
        self._failures, self._retrieval, self._tools = _Failures(), _Retrieval(), _Tools()
        self._app_answered = self._may_want_a_mapping = False
        self._placeholders = _Placeholders()
        self._groups: set[str | None] = set()

    def see(self, result: Result) -> None:
        self._failures.see(result)
        self._retrieval.see(result)
        self._tools.see(result)
        self._placeholders.see(result)
        trial = result.trial
        self._app_answered |= trial.latency is not None and trial.output is not None
        self._may_want_a_mapping |= trial.error is not None and trial.error.kind in _ERRORS_OF_A_WRONG_INPUT
        if len(self._groups) < 2:
            self._groups.add(trial.case.group)

    def notes(self) -> Iterator[Phrase]:
        yield from self._failures.notes()
        yield from self._placeholders.notes()
        yield from self._retrieval.notes()
        if self._may_want_a_mapping and not self._app_answered:
            yield _INPUT_KEY
        yield from self._tools.notes()
        if self._app_answered and not self._retrieval.was_reported and not self._tools.are_scored:
            yield _NEVER_CITED if self._retrieval.cited_nothing else _NO_CONTEXTS
        if self._app_answered and self._retrieval.was_reported and not self._retrieval.found_something:
            yield _ALWAYS_EMPTY
        if len(self._groups) == 1 and None not in self._groups:
            yield _ONE_GROUP


class _Failures:
    """Failed scores, by kind."""

    def __init__(self) -> None:
        self._counts: Counter[str | None] = Counter()
        self._first_reason: dict[str | None, str] = {}
        self._cases: defaultdict[str | None, dict[str, None]] = defaultdict(dict)

    def see(self, result: Result) -> None:
        for score in result.scores.values():
            if score.status == "failed":
                self._counts[score.kind] += 1
                self._first_reason.setdefault(score.kind, f"{score.reason:.300}")
                if len(named := self._cases[score.kind]) <= MOST_NAMED:
                    named[result.trial.case.id] = None

    def notes(self) -> Iterator[Phrase]:
        for kind, count in self._counts.most_common():
            cases = first_few(list(self._cases[kind]))
            yield _FAILED.fill(count=count, kind=kind, cases=cases, reason=self._first_reason[kind])


class _Placeholders:
    def __init__(self) -> None:
        self._count, self._named = 0, list[str]()

    def see(self, result: Result) -> None:
        case = result.trial.case
        if not result.trial.repeat and "correctness" in result.scores and case.placeholder:
            self._count += 1
            if len(self._named) <= MOST_NAMED:
                self._named.append(f"“{case.references[0]}” ({case_name(case)})")

    def notes(self) -> Iterator[Phrase]:
        if self._count:
            yield _PLACEHOLDERS.fill(count=self._count, cases=first_few(self._named), advice=ABOUT_PLACEHOLDERS)


class _Retrieval:
    def __init__(self) -> None:
        self.was_reported = self.found_something = self._ids_matched = False
        self._unmatched_ids: tuple[str, str] | None = None
        self._judged_on_expected_evidence = self._without_text = 0
        self.cited_nothing = False

    def see(self, result: Result) -> None:
        trial = result.trial
        if not self._ids_matched and trial.case.relevant_ids and (retrieved := trial.retrieved_ids):
            self._ids_matched = not set(retrieved).isdisjoint(trial.case.relevant_ids)
            self._unmatched_ids = self._unmatched_ids or (retrieved[0], trial.case.relevant_ids[0])
        self.was_reported |= trial.contexts is not None
        self.found_something |= bool(trial.contexts)
        self._judged_on_expected_evidence += trial.contexts is None and bool(
            trial.evidence and result.verdicts.grounding
        )
        self._without_text += "faithfulness" in result.scores and bool(trial.answer) and ids_only(trial.contexts or ())
        self.cited_nothing |= bool(trial.output and trial.output.cited_nothing)

    def notes(self) -> Iterator[Phrase]:
        if self._unmatched_ids and not self._ids_matched:
            yield _IDS_NEVER_MATCH.fill(retrieved=self._unmatched_ids[0], relevant=self._unmatched_ids[1])
        if self._judged_on_expected_evidence:
            yield _EXPECTED_EVIDENCE.fill(count=self._judged_on_expected_evidence)
        if self._without_text:
            yield _NO_CHUNK_TEXT.fill(count=self._without_text)


class _Tools:
    def __init__(self) -> None:
        self.are_scored = False
        self._called, self._expected, self._forbidden = set[str](), set[str](), set[str]()

    def see(self, result: Result) -> None:
        trial = result.trial
        self._called.update(call.name for call in trial.tool_calls)
        self._expected.update(call.name for call in trial.case.all_expected_tools)
        self._forbidden.update(name for it in trial.case.all_checks for name in it.forbidden_tools)
        self.are_scored = self.are_scored or any(
            score.value is not None and (metric := find_builtin(name)) and metric.uses_tool_calls
            for name, score in result.scores.items()
        )

    def notes(self) -> Iterator[Phrase]:
        if self.are_scored and not self._called:
            yield _NO_CALLS
        elif self.are_scored and (suspects := self._perhaps_misnamed()):
            names, called = (", ".join(sorted(its)[:MOST_NAMED]) for its in (suspects, self._called))
            yield _MISNAMED_TOOLS.fill(names=names, called=called)

    def _perhaps_misnamed(self) -> set[str]:
        """A forbidden tool should never be called, so it is suspect only as 退款 is beside an app's `refund`."""
        app_names_are_ascii = all(map(str.isascii, self._called))
        in_another_script = {name for name in self._forbidden if app_names_are_ascii and not name.isascii()}
        return (self._expected | in_another_script) - self._called
