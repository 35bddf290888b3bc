"""Every block of the manual runs. Each test gives its page what the page takes for granted, and checks the outcome."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import mock_platforms
import openpyxl
import pytest
from docs.pages import PAGES, ROOT, blocks
from docs.project import write_documents, write_project
from postgres_cluster import find_programs
from production import INVOICES, files_with, one_bad_in, traffic
from server_client import Server
from support import answered_cases, chidu_cli, chidu_json, write

import chidu
from chidu.datasets.writing import write_table

COVERED = {"docs/scaling.md"}
"""The pages that have a test of their own. This one's is in tests/cluster."""


def follows(*pages):
    COVERED.update(pages)
    return pytest.mark.parametrize("doc", pages)


def append(file, text):
    write(file, Path(file).read_text(encoding="utf-8") + text)


def means(runs, metric="correctness"):
    return [run.metrics[metric].mean for run in runs.values()]


def say_yes_to_all(path="labels.xlsx"):
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.iter_rows()
    (label,) = (number for number, cell in enumerate(header) if cell.value.startswith(("label", "标注")))
    for row in rows:
        row[label].value = "yes"
    book.save(path)


@follows("README.md", "README.zh-CN.md")
def test_the_readme(reader, doc):
    knows_more = '\n_before = answer\nanswer = lambda q: "15" if "days" in q or "几天" in q else _before(q)\n'
    change, label = ("# 修改", "# 在") if "zh" in str(doc) else ("# Change", "# Fill in")
    reader.before |= {change: lambda: append("bot.py", knows_more), label: say_yes_to_all}
    assert means(reader.follow(doc)) == [0.5, 1, 1]
    assert Path("compare.html").is_file()


@follows("docs/running.md")
def test_running(reader, doc, stand_in):
    runs = reader.follow(doc)
    assert means(runs) == [7 / 8] * 2
    assert [len(run.metrics) for run in runs.values()] == [3, 7]
    assert "Shorter system prompt" in reader.output_of("chidu list --archived")
    assert "model 7" in reader.output_of("chidu show prompt-v2 --case")
    assert stand_in.log


@follows("docs/datasets.md")
def test_datasets(reader, doc):
    reader.before["# Edit"] = lambda: append("faq.csv", "运费多少？,免费,售后\n")
    reader.follow(doc)
    assert "运费多少" in reader.output_of("chidu dataset diff")
    exported = chidu.evaluate("faq.xlsx", lambda question: "一年", metrics=["contains"])
    assert [it.trial.references for it in exported] == [("一年",), ("15 天", "三周")]


@follows("docs/metrics.md")
def test_metrics(reader, doc):
    (run,) = reader.follow(doc).values()
    assert run.metrics["cites_a_source"].scored == 8


@follows("docs/agents.md", "examples/agent/README.md")
def test_agents(reader, doc, stand_in, monkeypatch):
    shutil.copytree(ROOT / "examples/agent", ".", dirs_exist_ok=True)
    stand_in.set(chat=True), monkeypatch.setenv("AGENT_MODEL", "stand-in")
    reader.swaps["OPENAI_BASE_URL=..."] = f"OPENAI_BASE_URL={stand_in.url}"
    (run,) = reader.follow(doc).values()
    assert run.metrics["tool_recall"].reliability[-1].k == 4
    assert run.metrics["tool_recall"].mean > 0.5


@follows("docs/conversations.md")
def test_conversations(reader, doc, stand_in, monkeypatch):
    shutil.copytree(ROOT / "examples/agent", ".", dirs_exist_ok=True)
    stand_in.set(chat=True), monkeypatch.setenv("AGENT_MODEL", "stand-in")
    monkeypatch.setenv("OPENAI_BASE_URL", stand_in.url), monkeypatch.setenv("OPENAI_API_KEY", "unused")
    runs = reader.follow(doc)
    assert runs["scripted"].cases[0].trial.case == runs["from-a-sheet"].cases[0].trial.case
    assert [it.turn for it in runs["scripted"].cases[0].scores["faithfulness"].turns] == [1, 2]
    assert sum(it.metrics["no_prompt_leak"].scored for it in runs.values() if "no_prompt_leak" in it.metrics) == 1
    assert runs["simulated"].metrics["tool_recall"].reliability[-1].k == 4
    assert "Added 1 " in reader.output_of("chidu dataset freeze")


@follows("docs/sweeps.md")
def test_sweeps(reader, doc):
    shutil.copytree(ROOT / "examples/sweep", ".", dirs_exist_ok=True)
    reader.follow(doc)
    board = chidu_json("show", "tuning")
    assert (board["recommended"], len(board["best"])) == ({"size": 200, "k": 4}, 5)
    assert [it["metric"] for it in board["worse_on"]] == ["context_precision"]
    assert round(board["effects"][3]["delta"], 2) == 0.18


@follows("docs/http-apps.md")
def test_http_apps(reader, doc, mock_app, monkeypatch):
    text = mock_platforms.CHUNK
    routes = {
        "/ask": lambda request: {"answer": text, "contexts": [text]},
        "/chat": lambda request: {"data": {"text": text, "sources": [{"body": text, "doc_id": "d", "similarity": 1}]}},
        "/stream": lambda request: mock_platforms.sse(("token", {"text": text}), ("sources", [text]), ("end", {})),
        "/v1/chat-messages": mock_platforms.dify,
        "/api/v1/chat/completions": mock_platforms.ragflow,
        "/v1/chat/completions": mock_platforms.openai,
    }
    mock_app.reply = lambda request: routes[request.path](request)
    hosts = ["http://127.0.0.1:8000", "https://bot.example.com", "http://dify.internal", "http://ragflow.internal"]
    reader.swaps |= dict.fromkeys([*hosts, "http://localhost:8080"], mock_app.url) | {"app-…": "app-key"}
    monkeypatch.setenv("BOT_KEY", "the-bots-key")
    runs = reader.follow(doc)
    assert [bool(run.cases[0].trial.contexts) for run in runs.values()] == [True, False, True, True, True, True, False]
    assert {request.path for request in mock_app.requests} == routes.keys()
    own = next(request for request in mock_app.requests if "top_k" in request.body)
    assert (own.body["tier"], own.headers["x-api-key"]) == ("gold", "the-bots-key")


@follows("docs/generating.md")
def test_generating(reader, doc):
    Path("cases.xlsx").unlink(), write_documents()
    (run,) = reader.follow(doc).values()
    assert len(run.cases) == len(list(reader.names["written"].cases)) == 60


@follows("docs/testing.md")
def test_testing(reader, doc, monkeypatch):
    chidu_cli("run", "cases.xlsx", "--target", "bot.py:answer", "--name", "main")
    write("my_model.py", "from chat_models import EchoModel as MyChatModel\n")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":"), monkeypatch.setenv("GITHUB_RUN_ID", "8812")
    assert means(reader.follow(doc)) == [7 / 8] * 2
    assert "1 failed, 7 passed" in reader.output_of("pytest test_bot.py")
    assert "model 3" in reader.output_of("chidu trace list")
    assert "1 xpassed" in reader.output_of("pytest test_my_model.py")


@follows("docs/comparing.md")
def test_comparing(reader, doc, monkeypatch):
    write_project(size=50)
    from bot import answer

    # The second run is the bot as it stands, which gets nine cases wrong.
    was_wrong = [*range(3, 38, 5), *range(0, 40, 5)]
    judge = "dashscope/qwen-plus"
    chidu.evaluate("cases.csv", lambda question: answer(question, was_wrong), name="prompt-v1", judge=judge)
    chidu.evaluate("cases.csv", answer, name="prompt-v2", judge=judge)
    write("chidu.toml", f'dataset = "cases.csv"\ntarget = "bot.py:answer"\njudge = "{judge}"\n')
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    runs = reader.follow(doc)
    assert [runs[name].metrics["correctness"].mean for name in ("main", "pr")] == [0.7, 0.82]
    assert reader.names["comparison"].metrics["correctness"].regressed == ["38", "43"]
    assert "correctness" in Path("summary.md").read_text(encoding="utf-8").lower()


@follows("docs/calibration.md")
def test_calibration(reader, doc):
    before = [it | {"response": it["reference"]} for it in answered_cases(60)]
    chidu.evaluate(before, name="prompt-v1", judge="rules", metrics=["correctness"])
    chidu.evaluate(answered_cases(60), name="prompt-v2", judge="rules", metrics=["correctness"])
    labelled = [
        [it["question"], it["reference"], it["response"], str(min(n % 3, 1))] for n, it in enumerate(answered_cases(72))
    ]
    write_table("labelled.xlsx", ["question", "reference", "response", "label"], labelled[60:])
    reader.before |= {"# Fill in": say_yes_to_all, "# Label it": lambda: say_yes_to_all("sample.xlsx")}
    runs = reader.follow(doc)
    assert runs["prompt-v2"].metrics["correctness"].corrected
    assert chidu.compare("prompt-v1", "prompt-v2").metrics["correctness"].corrected.delta == 0
    assert len(runs) == 4


@follows("docs/aligning.md")
def test_aligning(reader, doc, stand_in):
    answers = ["A brass hinge and a steel bolt.", "A brass hinge and a nail.", "Some tape."]
    rows = [[f"What is in kit {n}?", answers[0], answers[n % 3], str(int(n % 3 == 0))] for n in range(30)]
    write_table("labelled.xlsx", ["question", "reference", "response", "label"], rows)
    chidu.evaluate("labelled.xlsx", name="prompt-v2", judge="rules", metrics=["correctness"])
    chidu_cli("judge", "calibrate", "--labels", "labelled.xlsx", "--judge", "rules")
    reader.follow(doc)
    assert "support@2" in reader.output_of("chidu judge export")
    assert len(stand_in.log) == 30


@follows("docs/llm-judge.md")
def test_llm_judge(reader, doc, stand_in):
    runs = reader.follow(doc)
    assert [run.metrics["tone"].scored for run in runs.values() if "tone" in run.metrics] == [8]
    assert {it["body"]["model"] for it in stand_in.log} == {"qwen-plus", "gpt-4o-mini", "deepseek-flash"}


LANGCHAIN_APP = """
from uuid import UUID

from chains import retrieval_chain

# With the id that the page goes on to use.
chain = retrieval_chain("退款要 30 天。").with_config(run_id=UUID("3f2a9c" + "0" * 26))


class Evaluator:
    def evaluate_run(self, run, example):
        return {"key": "mine", "score": 1}


my_evaluator = Evaluator()
"""


@follows("docs/tracing.md")
def test_tracing(reader, doc):
    write("my_app.py", LANGCHAIN_APP)
    reader.follow(doc)
    assert "3f2a9c" in reader.output_of("chidu trace list")
    assert {it.name: it.score.value for it in chidu.get_trace("3f2a9c").scores} == {
        "faithfulness": 0,
        "mine": 1,
        "feedback": 0,
    }
    assert chidu.search_traces("warranty lasts", project="shop").total == 1
    assert chidu.evaluate("faq", lambda question: "15 天", metrics=["contains"]).metrics["contains"].mean == 1


@follows("docs/workbench.md")
def test_workbench(reader, doc):
    reader.follow(doc)
    assert "Experiments" in httpx.get(reader.swaps["http://127.0.0.1:4318"]).text


@follows("docs/server.md")
def test_server(reader, doc):
    traffic([None], project="shop")
    reader.swaps["--limit 50"] = "--limit 50 --judge rules"
    reader.follow(doc)
    rules = httpx.get(f"{reader.swaps['http://127.0.0.1:4318']}/api/v1/rules").json()["items"]
    assert "takes 1 past trace" in reader.output_of("chidu rule try")
    assert "disliked" in reader.output_of("chidu rule list")
    assert [it["rule"]["name"] for it in rules] == ["shop"]


@follows("docs/monitoring.md")
def test_monitoring(reader, doc, mock_app, monkeypatch):
    monkeypatch.setenv("OPS_URL", mock_app.url.replace("http", "json"))
    traffic(one_bad_in(10, 200), 5, project="shop")
    failing = traffic([0] * 20, question=lambda at: INVOICES[at % 5], project="shop", session=lambda at: f"chat-{at}")
    reader.swaps |= {"3f2a9c": failing[0][:8], "https://chidu.example.com": "http://127.0.0.1:1"}
    reader.follow(doc)
    assert "Added 5 case(s)" in reader.output_of("chidu trace topics")
    assert "faithfulness: worse" in reader.output_of("chidu rule add")
    assert INVOICES[2] in reader.output_of("chidu trace conversations chat-7")


@follows("docs/erasure.md")
def test_erasure(reader, doc):
    chidu.add_to_dataset(traffic([0], question="Zanzibar?", metadata={"user.id": "alice"})[0], "faq")
    traffic([1], 31 * 1440), traffic([1])
    reader.follow(doc)
    assert (chidu.search_traces().total, files_with("Zanzibar")) == (1, [])


@follows("docs/deploying.md")
def test_deploying(reader, doc, postgres, monkeypatch):
    cluster = urlsplit(team := postgres.new_database())
    written, real = "postgresql://chidu@db.internal/chidu", team.replace(f":{cluster.password}@", "@")
    variables = {"PGHOST": cluster.hostname, "PGPORT": cluster.port, "PGUSER": "chidu", "PGPASSWORD": cluster.password}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", str(find_programs()), prepend=":")
    chidu_cli("dataset", "import", "cases.csv", "--name", "faq", "--db", team)
    key = chidu_cli("key", "add", "laptop", "--role", "editor", "--db", team).stdout.strip()
    reader.swaps |= {written: real, "PGPASSWORD=…": "", "CHIDU_API_KEY=…": f"CHIDU_API_KEY={key}"}
    monkeypatch.setenv("CHIDU_API_KEY", key)
    # The page's last part starts again, from an empty database.
    moved = real.replace(cluster.path, "/chidu")
    reader.before["createdb"] = lambda: reader.swaps.update({written: moved})

    assert list(reader.follow(doc)) == ["prompt-v2", "prompt-v3"]
    assert [it["name"] for it in chidu_json("list", "--db", team)["experiments"]] == ["prompt-v2"]
    assert chidu.load_report("prompt-v3", db=moved).finished


@follows("docs/migrating.md")
def test_migrating(reader, doc):
    ragas, deepeval, langsmith = reader.follow(doc).values()
    assert (ragas.metrics["faithfulness"].mean, ragas.metrics["correctness"].mean) == (1, 1)
    assert deepeval.metrics["context_precision"].mean == 0.5
    assert langsmith.metrics["contains"].mean == 7 / 8


@follows("examples/node/README.md")
def test_the_node_example(reader, doc, node):
    for file in (ROOT / doc).parent.iterdir():
        Path(file.name).unlink(missing_ok=True), Path(file.name).symlink_to(file)
    assert list(reader.follow(doc)) == ["node"]
    assert "保修多久" in reader.output_of("chidu trace list")
    assert "How long is the warranty" in reader.output_of("chidu trace list")


@follows("docs/own-judge.md")
def test_own_judge(reader, doc):
    (run,) = reader.follow(doc).values()
    assert (next(iter(run.metrics)), 0 < run.metrics["correctness"].mean < 1) == ("correctness", True)
    assert "Compared as text." in {it.scores["correctness"].reason for it in run}


@follows("docs/guide.zh-CN.md")
def test_the_chinese_guide(reader, doc):
    assert means(reader.follow(doc)) == [1, 1, 1]
    assert "正确性" in reader.output_of("chidu run") and "通过" in Path("gate.md").read_text(encoding="utf-8")


@follows("docs/architecture.md")
def test_each_addition_takes_just_what_the_page_shows(doc, mock_app):
    shutil.copytree(ROOT / "src", "src", ignore=shutil.ignore_patterns("*.onnx", "*.safetensors"))
    files = {it.file: it.text for it in blocks(doc) if it.file}
    config, last = Path("src/chidu/config/__init__.py"), "    retry_errors: Annotated"
    write(config, config.read_text(encoding="utf-8").replace(last, f"    {files.pop('an option of RunConfig')}{last}"))
    [write(file, text) for file, text in files.items()]
    write("cases.csv", "question,relevant_ids\nWhy?,a\n"), write("chidu.toml", 'warm_up = 2\njudge = "rules"')
    mock_app.reply = mock_platforms.Reply({"reply": "Because.", "sources": [{"id": "a", "body": "Because."}]})
    ours = {"env": os.environ | {"PYTHONPATH": "src"}}

    run = ["run", "cases.csv", "--target", mock_app.url, "--target-preset", "acme", "--metrics", "brevity,mrr"]
    assert [it["mean"] for it in chidu_json(*run, "--warm-up", 3, **ours)["metrics"].values()] == [1, 1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", "src")
        with Server.in_own_process() as server:
            assert "1 runs" in server.get("/counts").text


@pytest.mark.parametrize("doc", [page for page in PAGES if page not in COVERED and blocks(page)])
def test_a_page_that_needs_only_the_project(reader, doc):
    reader.follow(doc)
