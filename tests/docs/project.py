"""The project that the pages take their reader to have: a bot, its cases and its documents."""

from pathlib import Path

from support import write

from chidu.datasets.writing import write_table

BOT = """\
import re


def answer(question, wrong=range(3, 48, 5)):
    model = int(re.search(r"\\d+", question)[0])
    fact = "Model {} has a warranty of {} months.".format
    contexts = [{"id": f"model-{model}", "text": fact(model, model + 100)}]
    return {"answer": fact(model, model + (500 if model in wrong else 100)), "contexts": contexts}
"""


def write_project(size=8):
    rows = [[str(n), f"How long is the warranty of model {n}?", f"{n + 100} months", "gold"] for n in range(size)]
    Path("evals").mkdir(exist_ok=True)
    for name in ("cases.csv", "cases.xlsx", "evals/cases.xlsx"):
        write_table(name, ["id", "question", "reference", "tier"], rows)
    recorded = [[*row[:3], f"It is {row[2]}.", f"The warranty is {row[2]}."] for row in rows]
    write_table("answers.xlsx", ["id", "question", "reference", "response", "contexts"], recorded)
    write("bot.py", BOT), write("app/bot.py", BOT)


def write_documents():
    section = "## Model {0}\nModel {0} has a warranty of {1} months. A spare lid for model {0} costs {2} dollars.\n"
    write("docs/models.md", "".join(section.format(n, n + 100, n + 200) for n in range(60)))
