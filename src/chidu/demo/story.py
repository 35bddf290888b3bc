"""What `chidu demo` does."""

import os
from importlib import resources

import yaml

from chidu.api.evaluation import evaluate
from chidu.core.language import Language, Phrase
from chidu.demo.bot import Bot
from chidu.report.document import Document, Heading, Text
from chidu.report.terminal import draw

_INTRODUCTION = Phrase(
    "A small RAG bot answers questions about a company handbook: BM25 finds 3 chunks, a reader picks one sentence.",
    "一个小型 RAG 机器人回答关于公司手册的问题：BM25 检索 3 个片段，阅读器从中选出一句作答。",
)
_YOUR_TURN = Phrase("Now your own bot", "换成你自己的机器人")
_COMMANDS = Phrase(
    """1. Save your questions as cases.xlsx or cases.csv, with the columns question and reference.
2. Write bot.py:

   def answer(question):
       return {"answer": ..., "contexts": [...]}

3. Run:

   chidu run cases.xlsx --target bot.py:answer --name first
   chidu show first --failures""",
    """1. 把问题保存为 cases.xlsx 或 cases.csv，包含“问题”和“标准答案”两列。
2. 编写 bot.py：

   def answer(question):
       return {"answer": ..., "contexts": [...]}

3. 运行：

   chidu run cases.xlsx --target bot.py:answer --name first
   chidu show first --failures""",
)


def handbook(language: Language) -> dict[str, str]:
    chunks: dict[str, str] = yaml.safe_load(
        (resources.files("chidu.demo") / f"data/handbook.{language}.yaml").read_bytes()
    )
    return chunks


def tell(language: Language, judge: object, db: str | os.PathLike[str] | None) -> bool:
    """Says whether every score was made."""
    draw(Document("", language, [Text(_INTRODUCTION.say(language) + "\n")]))
    bot = Bot(handbook(language), k=3, confidence=0.2)
    with resources.as_file(resources.files("chidu.demo") / f"data/questions.{language}.csv") as questions:
        report = evaluate(
            questions,
            bot,
            name=f"chidu-demo-{language}",
            replace=True,
            judge=judge,
            db=db,
            lang=language,
        )
    report.show()
    draw(Document("", language, [Text(""), Heading(_YOUR_TURN.say(language)), Text(_COMMANDS.say(language))]))
    return report.finished
