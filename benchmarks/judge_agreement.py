"""How often a judge agrees with the labels of rows that the local judge was neither trained nor calibrated on.

    python benchmarks/judge_agreement.py DATA --judge dashscope/qwen-plus --sample 300

DATA holds the public sets. An answer counts as faithful when none of its claims lacks support.
"""

import argparse
import asyncio
import contextlib
import random
import re
import sys
from pathlib import Path

from labelled_sets import Table, Verdict, agreement, print_cascade, print_confidence
from measuring import print_table
from minimal_pairs import TASKS, pairs

from chidu.config import JudgeConfig
from chidu.errors import ChiduError, JudgeError
from chidu.judges.base import Judge
from chidu.judges.factory import create_judge
from chidu.text.words import language_of

sys.path.insert(0, str(Path(__file__).parents[1] / "training"))
import corpus

# An opening, a closing and a heading, in words that the training phrases do not have.
COURTESIES = {
    "zh": [
        ("非常抱歉让您跑了两趟！", "还有不明白的随时喊我。", "处理意见"),
        ("亲亲您好呀～", "祝您今天一切顺心😊", "问题解答"),
        ("收到，我来帮您看一下。", "希望这些说明对您有用。", "一句话结论"),
        ("理解您着急的心情，", "请问还需要我查别的吗？", "相关说明"),
    ],
    "en": [
        ("I'm really sorry for the runaround! ", " Shout if anything is still unclear.", "What we found"),
        ("Hey, thanks a lot for writing in. ", " Wishing you a calm week ahead 😊", "Your answer"),
        ("Got it, let me take a look for you. ", " Hopefully that untangles it for you.", "The gist"),
        ("Happy to look into this one! ", " Anything else I can dig up for you?", "More detail"),
    ],
}
DECORATED = 120


async def verdict_on(judge: Judge, row: dict) -> Verdict:
    request = corpus.request_of(row)
    found = await judge.ask(request)
    if request.kind == "grading":
        passed = bool(found.correct) and not found.declined
    elif request.kind == "grounding":
        passed = all(it.verdict == "supported" for it in found.claims)
    else:
        passed = all(it.chunks for it in found.statements)
    return Verdict(row, passed, found.confidence, found)


def decorated(row: dict, number: int) -> dict:
    """The row with a courtesy, a heading or citation marks added to its answer, or else to its reference."""
    text = row.get("answer") or row["reference"][0]
    opening, closing, heading = COURTESIES[language_of(row["question"])][number // 4 % 4]
    text = [
        opening + ("\n" if re.match(r"[-|#*\d]", text) else "") + text,
        f"{text}\n{closing.strip()}",
        f"{('### {}', '**{}**')[number // 16 % 2].format(heading)}\n{text}",
        re.sub(r"(?=。|(?<=[a-z])\.(?:\s|$))", "[1]", text) if re.search(r"[。.]", text) else f"{text} [1]",
    ][number % 4]
    return row | ({"answer": text} if "answer" in row else {"reference": [text]})


def print_support(table: Table, changed: Table) -> None:
    rows = []
    for name, verdicts in table.items():
        spoken = [[it for it in verdicts if language_of(it.row["question"]) == language] for language in ("zh", "en")]
        good = [it.passed for it in verdicts if it.row["label"]]
        before = {id(it.row): it.passed for it in verdicts}
        turned = sum(it.passed != before.get(id(it.row["original"]), it.passed) for it in changed[name])
        figures = [agreement(own) if own else "" for own in (verdicts, *spoken)]
        rows.append(
            [name, len(verdicts), *figures, f"{sum(good) / len(good):.0%}", f"{turned} of {len(changed[name])}"]
        )
    print_table(["Support answers", "Rows", "All", "Chinese", "English", "Good ones passed", "Turned by filler"], rows)

    def caught(verdicts: list[Verdict]) -> str:
        return f"{sum(not it.passed for it in verdicts)} of {len(verdicts)}"

    unfaithful, graded = ([it for it in table[name] if not it.row["label"]] for name in ("faithfulness", "correctness"))
    rows = [
        [kind, *(caught([it for it in own if kind in it.row["kinds"]]) for own in (unfaithful, graded))]
        for kind in sorted({kind for it in unfaithful for kind in it.row["kinds"]})
    ]
    incomplete = [it for it in graded if not it.row["kinds"] and it.row["grade"] != "0"]
    print_table(["Error", "Found unfaithful", "Found incorrect"], [*rows, ["incomplete", "", caught(incomplete)]])


def print_refusals_and_relevancy(graded: list[Verdict], strays: list[Verdict]) -> None:
    groups = {
        "refusals": [it for it in graded if it.row["grade"] == "0"],
        "answers to the point, right or wrong": [it for it in graded if it.row["grade"] in "+-"],
        "answers to a neighbouring question": [it for it in graded if it.row["grade"] == "~"],
        "answers from another field, with no reference": strays,
    }
    outcomes = ("declined", "full", "partial", "none")
    found = {
        name: ["declined" if it.verdict.declined else it.verdict.relevance for it in own]
        for name, own in groups.items()
    }
    print_table(["Relevancy", *outcomes], [[name, *map(own.count, outcomes)] for name, own in found.items()])


async def measure(
    judge: Judge, support: dict[str, list[dict]], others: dict[str, list[dict]], concurrency: int
) -> None:
    trial_records, failed = asyncio.Semaphore(concurrency), []

    async def judged(rows: list[dict]) -> list[Verdict]:
        async def one(row: dict) -> Verdict | None:
            async with trial_records:
                with contextlib.suppress(JudgeError):
                    return await verdict_on(judge, row)
            failed.append(row)
            return None

        return list(filter(None, await asyncio.gather(*map(one, rows))))

    await judge.open()
    table, changed = {}, {}
    for name, rows in support.items():
        table[name], chosen = await judged(rows), random.Random(0).sample(rows, min(DECORATED, len(rows)))
        changed[name] = await judged([decorated(row, at) | {"original": row} for at, row in enumerate(chosen)])
    if support:
        print_support(table, changed)
        answers = [row for row in support["correctness"] if row["grade"] == "+"]
        mixed = zip(answers, random.Random(0).sample(answers, len(answers)), strict=True)
        strays = [
            row | {"answer": other["answer"], "reference": []} for row, other in mixed if row["field"] != other["field"]
        ]
        print_refusals_and_relevancy(table["correctness"], await judged(strays[:DECORATED]))
    for name, rows in others.items():
        table[name] = await judged(rows)
    await judge.close()
    print_table(
        [judge.name, "Rows", "Balanced accuracy"], [[it, len(table[it]), agreement(table[it])] for it in others]
    )
    print_confidence(table)
    print_cascade({name: it for name, it in table.items() if name.startswith(("faithfulness", "correctness"))})
    print(f"{len(failed)} verdicts failed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--judge", default="local", help="as for chidu run")
    parser.add_argument("--judge-base-url")
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--sample", type=int, default=1500, help="the most rows a set")
    parser.add_argument("--only", choices=("support", "tools", "public"))
    args = parser.parse_args()

    def sampled(sets: dict[str, list[dict]]) -> dict[str, list[dict]]:
        return {name: random.Random(0).sample(rows, min(args.sample, len(rows))) for name, rows in sets.items()}

    support, others = {}, {}
    if args.only != "public":
        others = {"tool results": corpus.support_sets("test", of_tools=True)["faithfulness"]}
    if args.only in (None, "support"):
        support = sampled(corpus.support_sets("test"))
        others |= {f"minimal pairs, {task}": pairs(task) for task in TASKS}
    if args.only in (None, "public"):
        others = sampled(corpus.public_sets(args.folder, "test")) | others
    try:
        asyncio.run(
            measure(
                create_judge(JudgeConfig(judge=args.judge, judge_base_url=args.judge_base_url)),
                support,
                others,
                args.concurrency,
            )
        )
    except ChiduError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
