"""The result that `generate_dataset` returns, and its report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chidu.analysis.generation_tally import GenerationCounts
from chidu.datasets.builder import APP_ANSWER, case_record
from chidu.i18n import Language, Phrase
from chidu.models.case import Case
from chidu.models.run import Spend
from chidu.report import html, terminal
from chidu.report.document import Block, Cell, Column, Document, Heading, Table, Text, Tone
from chidu.report.judge_view import describe_spend, spend_line

DROPS = {
    "nothing_to_ask": Phrase("the model found nothing more to ask", "模型认为没有可问的内容"),
    "wrong_language": Phrase("not in the source's language", "与原文语言不符"),
    "not_standalone": Phrase("refers to the passage", "问题依赖原文，不能单独读懂"),
    "no_answer": Phrase("no answer was given", "没有给出答案"),
    "quote_not_found": Phrase("the quote is not in the source", "原文中找不到引文"),
    "answer_given_away": Phrase("the question gives away its answer", "问题泄露了答案"),
    "one_chunk_enough": Phrase("one chunk holds both quotes", "两条引文出自同一片段"),
    "number_not_in_source": Phrase("the answer has a number that the source lacks", "答案中的数字在原文中找不到"),
    "not_reworded": Phrase("copies the source's wording", "照搬了原文措辞"),
    "answered_in_documents": Phrase("the documents do answer it", "文档中其实有答案"),
    "duplicate": Phrase("repeats another question", "与其他问题重复"),
    "request_failed": Phrase("no usable reply", "没有得到可用的回复"),
}
ENDS = {
    "no_related_chunks": Phrase("the documents have no two related chunks", "文档中没有两个相关的片段"),
    "chunks_used_up": Phrase("no chunk gives another usable question", "各片段都写不出更多可用的问题"),
    "too_many_dropped": Phrase("three tries a case were not enough", "每个用例尝试三次仍未写够"),
}
WROTE = Phrase("Wrote {count:,} of {wanted:,} case(s)", "已编写 {count:,} 个用例（目标 {wanted:,} 个）")
READ = Phrase(
    "{chunks:,} chunk(s) from {documents:,} document(s); {unread:,} file(s) not read.",
    "{documents:,} 份文档，共 {chunks:,} 个片段；{unread:,} 个文件未读取。",
)
COLUMNS = (Phrase("kind", "类型"), Phrase("planned", "计划"), Phrase("written", "写成"), Phrase("dropped", "弃用"))
SHORT = Phrase("{kind} is {count:,} short: {cause}.", "{kind} 少 {count:,} 个：{cause}。")
MADE_UP = Phrase("Other kinds made up for {count:,}.", "已用其他类型补上 {count:,} 个。")
FAILED = Phrase("A request failed: {cause} Run again to retry it.", "有请求失败：{cause} 再次运行即可重试。")
UNREAD = Phrase("Not read", "未读取的文件")
MORE = Phrase("And {count:,} more, which --json lists.", "另有 {count:,} 个，可用 --json 查看全部。")
SAVED = Phrase("Saved to {places}.", "已保存到 {places}。")
REVIEW = Phrase(
    "A model wrote these cases. Read each, then remove its model-written tag.",
    "这些用例由模型编写。请逐条审核，然后去掉 model-written 标签。",
)
NO_APP_IDS = Phrase(
    "{count:,} case(s) have no relevant_ids, since your app would not know chidu's chunk ids. Their retrieval is "
    "judged by text, and mrr is skipped. For ids, generate from the app's own chunks, or index those of --save-chunks.",
    "{count:,} 个用例没有 relevant_ids，因为应用并不认识 chidu 的片段 id；检索将按文字评判，mrr 会跳过。"
    "如需 id，请用应用自己的片段生成，或把 --save-chunks 导出的片段交给应用建索引。",
)
INDEX_THESE = Phrase(
    "The relevant_ids are those of {file}. If your app reports other ids, hit_rate, mrr and the diagnoses are wrong.",
    "relevant_ids 对应 {file} 中的片段。如果应用返回的是别的 id，hit_rate、mrr 和诊断都不可信。",
)
ONE_PASSAGE = Phrase(
    "All cases come from one chunk. Each has a group of its own, since one group gives no interval; "
    "the intervals say nothing of other documents.",
    "所有用例都出自同一个片段。只有一个分组时无法给出区间，因此每个用例自成一组；所得区间不代表其他文档。",
)
EARLIER = Phrase("With earlier attempts · {cost}", "含此前的尝试 · {cost}")
STOPPED = Phrase(
    "{count:,} of {wanted:,} case(s) are written, and every reply is saved. To go on, run the same command again.",
    "已写成 {count:,} 个用例（目标 {wanted:,} 个），所有回复均已保存。再次运行同一命令即可继续。",
)

_UNREAD_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Generation:
    cases: list[Case]
    """The generated cases, ready for `evaluate`."""
    wanted: int
    model: str
    file: str | None
    dataset: str | None
    """The stored version, as NAME@NUMBER."""
    unread: Mapping[str, str]
    """The files in a folder that could not be read, each with the cause."""
    cost: Spend
    total_cost: Spend
    """The cost, including earlier attempts at the same work."""
    _tallies: Mapping[str, GenerationCounts]
    _notes: Sequence[Phrase]
    _language: Language

    @property
    def finished(self) -> bool:
        """Whether generation is complete. It is not if running again might supply missing cases."""
        return len(self.cases) == self.wanted or not any(it.first_failure for it in self._tallies.values())

    @property
    def notes(self) -> list[str]:
        return [note.say(self._language) for note in (*self._shortfalls(), *self._notes, *self.cost.notes)]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        kinds = {
            kind: {"planned": it.planned, "written": it.written, "dropped": it.dropped, "ended_by": it.ended_by or None}
            for kind, it in self._tallies.items()
        }
        return {
            "wanted": self.wanted,
            "written": len(self.cases),
            "model": self.model,
            "file": self.file,
            "dataset": self.dataset,
            "kinds": kinds,
            "unread": dict(self.unread),
            "cost": describe_spend(self.cost),
            "total_cost": describe_spend(self.total_cost),
            "notes": self.notes,
            "cases": [case_record(case, APP_ANSWER) for case in self.cases],
        }

    def document(self) -> Document:
        language, count = self._language, len(self.cases)
        tone: Tone = "good" if count == self.wanted else "warning" if count else "bad"
        rows: list[list[Cell]] = [
            [kind, str(it.planned), str(it.written), self._drops(it)] for kind, it in self._tallies.items()
        ]
        kind, planned, written, dropped = (title.say(language) for title in COLUMNS)
        blocks: list[Block] = [
            Heading(WROTE.say(language, count=count, wanted=self.wanted), tone),
            Table([Column(kind), Column(planned, "number"), Column(written, "number"), Column(dropped, "prose")], rows),
            *(Text(note, "warning") for note in self.notes),
            *(Text(line, "quiet") for line in self._cost_lines()),
        ]
        if places := ", ".join(filter(None, [self.file, self.dataset])):
            blocks.append(Text(SAVED.say(language, places=places)))
        if count:
            blocks.append(Text(REVIEW.say(language)))
        return Document(self.model, language, [*blocks, *self._not_read()])

    def where_it_stopped(self) -> str:
        said = STOPPED.say(self._language, count=len(self.cases), wanted=self.wanted)
        return "\n".join([said, *self._cost_lines()])

    def _shortfalls(self) -> Iterator[Phrase]:
        short = 0
        for kind, tally in self._tallies.items():
            if (missing := tally.planned - tally.written) > 0 and (cause := ENDS.get(tally.ended_by)):
                short += missing
                yield Phrase(
                    SHORT.say("en", kind=kind, count=missing, cause=cause.en),
                    SHORT.say("zh", kind=kind, count=missing, cause=cause.zh),
                )
        if (made_up := short - (self.wanted - len(self.cases))) > 0:
            yield MADE_UP.fill(count=made_up)
        if not self.finished:
            yield FAILED.fill(cause=next(it.first_failure for it in self._tallies.values() if it.first_failure))

    def _drops(self, tally: GenerationCounts) -> str:
        return "\n".join(f"{n} × {DROPS[cause].say(self._language)}" for cause, n in tally.dropped.most_common())

    def _cost_lines(self) -> Iterator[str]:
        yield spend_line(self.cost, self._language)
        if self.total_cost.requests > self.cost.requests:
            yield EARLIER.say(self._language, cost=spend_line(self.total_cost, self._language))

    def _not_read(self) -> Iterator[Block]:
        if self.unread:
            yield Heading(UNREAD.say(self._language))
            yield Table([Column("", "prose"), Column("", "prose")], list(self.unread.items())[:_UNREAD_SHOWN])
        if len(self.unread) > _UNREAD_SHOWN:
            yield Text(MORE.say(self._language, count=len(self.unread) - _UNREAD_SHOWN), "quiet")

    def __repr__(self) -> str:
        return terminal.as_text(self.document())

    def _repr_html_(self) -> str:
        return html.as_fragment(self.document())
