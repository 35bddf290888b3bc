"""The CPU time and peak memory of reading each format, at a usual size and at ten times that.

    python benchmarks/reading.py [--cases 2000]

Each file is read in a process of its own. The cases are generated, with a passage of 400 characters each.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import xlsxwriter
import xlwt
import yaml
from measuring import print_table

Rows = Iterable[dict[str, Any]]

# The peak comes from /proc, since the figure that a parent gets also counts what the parent held when it forked.
READ = """
import re, sys, time
from chidu.datasets.reading import read_cases
start = time.process_time()
count = len(read_cases(sys.argv[1]).cases)
print(count, time.process_time() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def question(n: int) -> str:
    return f"订单 {n} 的保修期有多久？"


def answer(n: int) -> str:
    return f"保修期为 {n % 36} 个月。"


def passage(n: int) -> str:
    return (f"Order {n} 的保修条款见说明书。" * 40)[:400]


def plain(n: int) -> dict[str, Any]:
    return {"id": f"c{n}", "question": question(n), "reference": answer(n), "reference_contexts": passage(n)}


def chat(n: int, role: str, user: str, assistant: str, text: str = "content") -> list[dict[str, str]]:
    return [{role: user, text: question(n)}, {role: assistant, text: answer(n) + passage(n)}]


def write(path: Path, rows: Rows | dict[str, Any]) -> Path:
    if path.suffix in (".xlsx", ".xls"):
        is_old = path.suffix == ".xls"
        book = xlwt.Workbook() if is_old else xlsxwriter.Workbook(path)
        sheet = book.add_sheet("cases") if is_old else book.add_worksheet()
        for number, cells in enumerate([plain(0), *(it.values() for it in rows)]):
            for column, cell in enumerate(cells):
                sheet.write(number, column, cell)
        book.save(path) if is_old else book.close()
        return path
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(it, ensure_ascii=False) + "\n" for it in rows)
        elif path.suffix == ".json":
            json.dump(rows, file, ensure_ascii=False)
        elif path.suffix == ".yaml":
            yaml.dump(rows, file, getattr(yaml, "CSafeDumper", yaml.SafeDumper), allow_unicode=True)
        else:
            csv.writer(file).writerows([rows[0], *(it.values() for it in rows)])
    return path


def each(name: str, row: Callable[[int], dict[str, Any]]) -> Callable[[Path, int], Path]:
    return lambda folder, count: write(folder / name, list(map(row, range(count))))


def squad(folder: Path, count: int) -> Path:
    def paragraph(start: int) -> dict[str, Any]:
        numbers = range(start, min(start + 5, count))
        qas = [{"id": f"c{n}", "question": question(n), "answers": [{"text": answer(n)}]} for n in numbers]
        return {"title": f"t{start}", "paragraphs": [{"context": passage(start), "qas": qas}]}

    return write(folder / "squad.json", {"version": "1.1", "data": list(map(paragraph, range(0, count, 5)))})


def beir(folder: Path, count: int) -> Path:
    (folder / "qrels").mkdir()
    lines = (f"{n}\td{n + k}\t{k % 2}\n" for n in range(count) for k in range(6))
    (folder / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(lines))
    return write(folder / "queries.jsonl", [{"_id": str(n), "text": question(n)} for n in range(count)])


def llamaindex(folder: Path, count: int) -> Path:
    parts = {"queries": question, "corpus": passage, "relevant_docs": lambda n: [f"k{n}"]}
    return write(folder / "pairs.json", {key: {f"k{n}": it(n) for n in range(count)} for key, it in parts.items()})


def promptfoo(folder: Path, count: int) -> Path:
    checks = [{"type": "contains", "value": "{{term}}"}, {"type": "regex", "value": r"\d+"}]
    tests = [{"vars": {"query": question(n), "term": answer(n), "context": passage(n)}} for n in range(count)]
    return write(folder / "promptfooconfig.yaml", {"defaultTest": {"assert": checks}, "tests": tests})


def flat_squad(n: int) -> dict[str, Any]:
    return {"id": n, "context": passage(n), "question": question(n), "answers": {"text": [answer(n)]}}


def langfuse(n: int) -> dict[str, Any]:
    given, expected = {"question": question(n), "context": passage(n)}, {"answer": answer(n)}
    return {"id": n, "input": json.dumps(given), "expectedOutput": json.dumps(expected), "sourceTraceId": ""}


def deepeval(n: int) -> dict[str, Any]:
    calls = [{"name": "look_up", "inputParameters": {"order": n}}]
    chunk = f"deepeval_source=faq.md,deepeval_context={passage(n)}"
    return {"input": question(n), "actual_output": answer(n), "retrieval_context": chunk, "tools_called": calls}


FORMATS = {
    **{suffix.upper(): each(f"cases.{suffix}", plain) for suffix in ("csv", "jsonl", "json", "yaml", "xlsx", "xls")},
    "SQuAD": squad,
    "SQuAD, flat": each("flat.jsonl", flat_squad),
    "BEIR": beir,
    "LlamaIndex pairs": llamaindex,
    "promptfooconfig": promptfoo,
    "promptfoo CSV": each("tests.csv", lambda n: {"query": question(n), "__expected": f"contains: {answer(n)}"}),
    "Langfuse CSV": each("items.csv", langfuse),
    "EvalScope": each("qa.jsonl", lambda n: {"query": question(n), "response": answer(n) + passage(n)}),
    "DeepEval": each("goldens.jsonl", deepeval),
    "Ragas multi-turn": each("turns.jsonl", lambda n: {"user_input": chat(n, "type", "human", "ai")}),
    "OpenAI chat": each("chat.jsonl", lambda n: {"messages": chat(n, "role", "user", "assistant")}),
    "ShareGPT": each("chats.json", lambda n: {"conversations": chat(n, "from", "human", "gpt", "value")}),
}


def measured(make: Callable[[Path, int], Path], count: int) -> tuple[float, float]:
    """CPU seconds, and the process's peak in MB."""
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output([sys.executable, "-c", READ, make(Path(folder), count)], text=True)
    read, seconds, peak_kib = map(float, printed.split())
    if read != count:
        raise SystemExit(f"{read:.0f} cases were read, not {count}.")
    return seconds, peak_kib * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=2000, help="the usual size; XLS holds at most 65,535 rows")
    usual = parser.parse_args().cases
    rows = []
    for name, make in FORMATS.items():
        (small, small_mb), (large, large_mb) = (measured(make, count) for count in (usual, 10 * usual))
        rows.append(
            [name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}", f"{small_mb:.0f}", f"{large_mb:.0f}"]
        )
    sizes = [f"{usual:,}", f"{10 * usual:,}"]
    print_table(["Format", *(f"CPU s, {it}" for it in sizes), "Time ×", *(f"Peak MB, {it}" for it in sizes)], rows)


if __name__ == "__main__":
    main()
