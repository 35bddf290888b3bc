import shutil
import subprocess
from pathlib import Path

import docx
import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from langchain_core.documents import Document
from support import chidu_cli, write, write_rows

from chidu.errors import DatasetError
from chidu.generate import documents
from chidu.generate.corpus import read_corpus

CHINESE = "# 售后\n\n退货期限是七天，运费由买家承担。\n\n保修\n----\n\n整机保修一年，电池保修六个月。\n"
LONG_SENTENCE = "门店的长期会员购买车载风扇以后可以在十五天之内凭发票到任何一家门店办理退货而不必说明任何理由。"


def texts(source):
    return [chunk.text for chunk in read_corpus(source).chunks]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_any_encoding_and_line_end_gives_the_same_chunks(encoding):
    clean = read_corpus(write("clean/a.md", CHINESE)).chunks
    Path("a.md").write_bytes(CHINESE.replace("\n", "\r\n").encode(encoding))
    assert read_corpus("a.md").chunks == clean
    assert [chunk.headings for chunk in clean] == [("售后",), ("售后", "保修")]


def test_only_real_headings_are_headings():
    write("a.md", "---\ntitle: x\n---\n# Setup\n```sh\n# a comment\n```\n![](data:image/png;base64,AAAA==)")
    assert texts("a.md") == ["Setup\n```sh\n# a comment\n```\n![]()"]
    write("a.txt", "第一章 总则\n第二章所列情形，不适用本条。\n第二章 假期\n年假十五天。")
    assert texts("a.txt") == ["第一章 总则\n第二章所列情形，不适用本条。", "第二章 假期\n年假十五天。"]


def test_word_paragraphs_tables_and_tracked_changes_come_in_order():
    document = docx.Document()
    document.add_heading("假期", 1)
    table = document.add_table(3, 2)
    table.cell(1, 0).merge(table.cell(2, 0))
    for place, text in {(0, 0): "部门", (0, 1): "年假", (1, 0): "研发", (1, 1): "15 天", (2, 1): "20 天"}.items():
        table.cell(*place).text = text
    paragraph = document.add_paragraph("病假")._p
    paragraph.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>三</w:delText></w:r></w:del>"))
    paragraph.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>五天。</w:t></w:r></w:ins>"))
    document.add_heading("Pay", 1)
    document.add_paragraph("Paid monthly.")
    document.save("a.docx")
    assert texts("a.docx") == ["假期\n部门 | 年假\n研发 | 15 天\n研发 | 20 天\n病假五天。", "Pay\nPaid monthly."]


def test_a_printed_pdf_reads_as_it_was_typed(page, missing):
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh"])):
        missing("fc-list finds no Chinese font, such as Noto Sans CJK, to print with")
    english = "Members may return a fitted office chair to any of our shops within thirty days of its delivery."
    page.set_content(f"<body style='width:20em'><h1>退货</h1><p>{LONG_SENTENCE}<h1>Returns</h1><p>{english}")
    page.pdf(path="printed.pdf", outline=True, tagged=True)
    assert texts("printed.pdf") == [f"退货\n{LONG_SENTENCE}", f"Returns\n{english}"]

    writer = pypdf.PdfWriter(clone_from="printed.pdf")
    writer.add_blank_page()
    writer.encrypt("", "only-to-edit")
    writer.write("mixed.pdf")
    assert [note.en for note in read_corpus("mixed.pdf").notes] == [
        "mixed.pdf: 1 page(s) have no readable text, and may be scans: 2."
    ]


def test_a_word_broken_over_two_lines_is_joined(monkeypatch):
    pages = ["The router, a long line of which sets the margin, has a wire-\nless and well-\nknown rou-", "ter mode."]
    monkeypatch.setattr(documents, "_extract", lambda path: (pages, set()))
    assert texts(write("a.pdf", "x"))[0].endswith("has a wireless and well-known router mode.")


def test_a_damaged_pdf_is_named_without_the_librarys_remarks(stand_in):
    command = ["dataset", "generate", write("a.pdf", "%PDF-1.4 words"), "-o", "a.csv"]
    (said,) = chidu_cli(*command, *stand_in.flags, expect=2).stderr.splitlines()
    assert "a.pdf: the PDF is damaged" in said


def test_every_file_that_is_not_read_is_named_with_its_cause():
    write("docs/sub/good.md", CHINESE)
    writer = pypdf.PdfWriter()
    writer.add_blank_page(100, 100)
    writer.write("docs/scan.pdf")
    writer.encrypt("secret")
    writer.write("docs/locked.pdf")
    shutil.make_archive("docs/zip", "zip", "docs/sub")
    Path("docs/zip.zip").rename("docs/zip.docx")
    for name in ("old.doc", "photo.png", "renamed.docx", "broken.pdf", "~$open.docx", ".git/x.md", "rows.csv"):
        write(f"docs/{name}", "words")
    write("docs/empty.md", ""), write("docs/blank.txt", " \n")
    with Path("docs/huge.txt").open("wb") as file:
        file.truncate(9 * 2**20)
    causes = {
        **{"scan.pdf": "scan", "locked.pdf": "password", "broken.pdf": "damaged", "zip.docx": "damaged"},
        **{"old.doc": "as .docx", "photo.png": "no known kind", "renamed.docx": "old .doc", "huge.txt": "limit"},
        **{
            "empty.md": "empty",
            "blank.txt": "no text",
            "~$open.docx": "temporary",
            ".git": "hidden",
            "rows.csv": "named",
        },
    }
    corpus = read_corpus("docs")
    assert {
        Path(path).name: causes[Path(path).name] in cause for path, cause in corpus.unread.items()
    } == dict.fromkeys(causes, True)
    assert {chunk.document for chunk in corpus.chunks} == {"sub/good.md"}
    for name in ("scan.pdf", "missing.md"):
        with pytest.raises(DatasetError, match=f"{name}: "):
            read_corpus(["docs/sub", f"docs/{name}"])
    shutil.rmtree("docs/sub")
    with pytest.raises(DatasetError, match=r"(?s)no text to write.*scan\.pdf"):
        read_corpus("docs")


def test_files_of_one_name_stay_apart_and_none_is_read_twice():
    write("a/faq.md", "One."), write("b/faq.md", "Two.")
    assert [chunk.document for chunk in read_corpus(["a", "b", "a/faq.md"]).chunks] == ["faq.md", "b/faq.md"]


def test_the_apps_chunks_keep_their_ids_in_every_form():
    rows = [{"id": "007", "text": "保修一年。"}, {"id": "8", "text": "Returns take a week."}]
    for source in (
        rows,
        write_rows("c.jsonl", rows),
        write("c.csv", "Chunk ID;内容\n007;保修一年。\n8;Returns take a week.\n9;\n"),
        [Document("保修一年。", id="007"), Document("Returns take a week.", metadata={"id": 8})],
    ):
        assert [{"id": it.id, "text": it.text} for it in read_corpus(source).chunks if it.has_app_id] == rows
    for source in (["保修一年。", "No ids."], write("c.json", '["保修一年。", "No ids."]')):
        assert [(it.text, it.has_app_id) for it in read_corpus(source).chunks] == [
            ("保修一年。", False),
            ("No ids.", False),
        ]
    with pytest.raises(DatasetError, match=r"line 2: a chunk needs text.*'body'"):
        read_corpus(write_rows("c.jsonl", [rows[0], {"id": "1", "body": "x"}]))
