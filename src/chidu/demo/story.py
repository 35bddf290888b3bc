"""The steps of `chidu demo`, which evaluates two versions of a bot and compares them."""

from importlib import resources

import yaml

from chidu.api.comparing import compare
from chidu.api.evaluation import run_evaluation
from chidu.config import JudgeConfig, RunConfig
from chidu.demo.bot import ChattyBot
from chidu.i18n import Language, Phrase
from chidu.report.document import Document, Heading, Text
from chidu.report.output import check_destination
from chidu.report.report import Report
from chidu.report.terminal import draw
from chidu.utils.threads import blocking

_INTRODUCTION = Phrase(
    "A small RAG bot answers questions about a company handbook: BM25 finds 3 chunks, a reader picks one sentence. "
    "The handbook and the questions are model-written.",
    "一个小型 RAG 机器人回答关于公司手册的问题：BM25 检索 3 个片段，阅读器从中选出一句作答。手册和问题均由模型编写。",
)
_STEPS = [
    Phrase("1. Evaluate a bot", "1. 评测一个机器人"),
    Phrase("2. Change one thing, and compare", "2. 改动一处，再作比较"),
    Phrase("3. Now your own bot", "3. 换成你自己的机器人"),
]
_CHANGE = Phrase(
    "It often has the right chunk and still fails: one sentence names the product, and the next has the figure. "
    "So let it read whole chunks.",
    "它常常检索到了正确的片段，却仍然答不出来：产品名在上一句，数字在下一句。那就让它按整个片段来阅读。",
)
_REPORT = Phrase(
    "This comparison is also in {file}; open it in a browser.\n\n", "这份比较已写入 {file}，可用浏览器打开。\n\n"
)
_COMMANDS = Phrase(
    """Save your questions as cases.xlsx or cases.csv, with the columns question and reference.
Write bot.py:

   def answer(question):
       return {"answer": ..., "contexts": [...]}

Run it, change your bot, run it again, and compare:

   chidu run cases.xlsx --target bot.py:answer --name first
   chidu run cases.xlsx --target bot.py:answer --name second
   chidu compare first second --report compare.html""",
    """把问题保存为 cases.xlsx 或 cases.csv，包含“问题”和“标准答案”两列。
编写 bot.py：

   def answer(question):
       return {"answer": ..., "contexts": [...]}

运行，修改机器人后再运行，然后比较：

   chidu run cases.xlsx --target bot.py:answer --name first
   chidu run cases.xlsx --target bot.py:answer --name second
   chidu compare first second --report compare.html""",
)


def handbook(language: Language) -> dict[str, str]:
    chunks: dict[str, str] = yaml.safe_load(
        (resources.files("chidu.demo") / f"data/handbook.{language}.yaml").read_bytes()
    )
    return chunks


def tell(config: JudgeConfig, report_file: str) -> bool:
    """Run the demo and print each step. Return whether both runs finished."""
    language = config.language

    def say(heading: Phrase, text: str) -> None:
        print()
        draw(Document("", language, [Heading(heading.say(language), "plain"), Text(f"{text}\n")]))

    def run(version: int, whole_chunks: bool) -> Report:
        bot = ChattyBot(handbook(language), k=3, confidence=0.6, whole_chunks=whole_chunks)
        name = f"chidu-demo-{language}-v{version}"
        with resources.as_file(resources.files("chidu.demo") / f"data/questions.{language}.csv") as questions:
            return blocking(run_evaluation)(
                config.converted(RunConfig, data=questions, target=bot, name=name, replace=True, progress=None)
            )

    check_destination(report_file)
    say(_STEPS[0], _INTRODUCTION.say(language))
    (before := run(1, whole_chunks=False)).show()
    say(_STEPS[1], _CHANGE.say(language))
    comparison = compare(before, after := run(2, whole_chunks=True), lang=language)
    comparison.show()
    comparison.save(report_file)
    say(_STEPS[2], _REPORT.say(language, file=report_file) + _COMMANDS.say(language))
    return before.finished and after.finished
