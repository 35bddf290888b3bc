import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import chidu_cli, chidu_json, write

import chidu

CASES = "问题,标准答案\n退货期限是多久？,15 天\n保修多久？,一年\n"
BOT = """
import os
print("loading")

def answer(question):
    print("thinking")
    os.system("echo from a child process")
    return {"answer": "退货期限是十五天。", "contexts": [{"id": "r", "text": "退货期限是签收后 15 天。"}]}

def polite(trial):
    return "请" in trial.answer

def broken(trial):
    return trial.nothing
"""
RUN = ["run", "cases.csv", "--judge", "rules"]


@pytest.fixture(autouse=True)
def project(_own_folder):
    write("cases.csv", CASES), write("bot.py", BOT)


def test_run_show_and_list():
    ran = chidu_json(*RUN, "--target", "bot.py:answer", "--name", "第一版 v1")
    assert ran == chidu_json("show", "第一版 v1")
    assert set(ran["metrics"]["correctness"]) >= {"mean", "pass_rate", "low", "high", "scored", "skipped", "failed"}
    assert [case["diagnosis"] for case in ran["cases"]] == ["ok", "retrieval_miss"]
    first = ran["cases"][0]
    assert (first["reference"], first["repeat"], first["contexts"][0]["id"]) == (["15 天"], 0, "r")
    assert first["scores"]["correctness"].keys() >= {"status", "value", "passed", "reason"}

    assert "第一版 v1" in chidu_cli("list").stdout
    assert "签收后 15 天" in chidu_cli("show", "第一版 v1", "--case", first["id"]).stdout
    failures = chidu_cli("show", "第一版 v1", "--failures", "--lang", "zh").stdout
    assert ("保修多久" in failures, "退货期限是多久" in failures, "参考答案" in failures) == (True, False, True)


def test_json_is_utf8_under_an_ascii_locale():
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ran = chidu_json(*RUN, "--target", "bot:answer", "--name", "a", env=ascii_only)
    assert ran["cases"][1]["question"] == "保修多久？"
    assert "retrieval_miss" in chidu_cli("show", "a", env=ascii_only).stdout


def test_with_a_target_an_answer_column_is_the_reference_also_when_stored():
    write("cases.csv", CASES.replace("问题,标准答案", "question,answer"))
    chidu_cli("dataset", "import", "cases.csv", "--name", "faq")
    for data in ("cases.csv", "faq"):
        done = chidu_cli("run", data, "--judge", "rules", "--target", "bot:answer", "--name", data, "--json")
        assert "used as the reference" in done.stderr
        assert chidu.load_report(data).metrics["correctness"].mean == 0.5
    assert "correctness" not in chidu_json(*RUN)["metrics"]


def test_own_metrics_and_exit_status_3_for_failed_scores():
    ran = chidu_json(*RUN, "--target", "bot:answer", "--metrics", "correctness, bot.py:polite,bot:broken", expect=3)
    assert (ran["metrics"]["polite"]["mean"], ran["metrics"]["broken"]["failed"]) == (0, 2)


def test_targets_in_a_package_or_named_like_another_module():
    write("app/__init__.py", ""), write("app/texts.py", "REPLY = '一年'")
    write("app/bot.py", "from .texts import REPLY\ndef answer(question): return REPLY")
    write("lib/json.py", "def answer(question): return '一年'")
    for target in ("app/bot.py:answer", "app.bot:answer", "lib/json.py:answer"):
        assert chidu_json(*RUN, "--target", target)["metrics"]["correctness"]["mean"] == 0.5


def test_a_hang_in_the_apps_own_thread_pool_does_not_keep_the_process_alive():
    write(
        "slow.py",
        "import concurrent.futures as f, time\nbot = lambda q: f.ThreadPoolExecutor().submit(time.sleep, 999).result()",
    )
    assert chidu_json(*RUN, "--target", "slow:bot", "--timeout", "0.2")["diagnoses"] == {"app_error": 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.csv"], "missing.csv"),
        (["run", "missing"], "neither a file nor a stored dataset"),
        (RUN, "--target"),
        ([*RUN, "--target", "bot.py"], "FILE.py:NAME"),
        ([*RUN, "--target", "bot.py:answr"], "It defines: answer"),
        ([*RUN, "--target", "nowhere:answer"], "No module named 'nowhere'"),
        ([*RUN, "--target", "bad.py:answer"], 'bad.py", line 1'),
        ([*RUN, "--concurrency", "0"], "concurrency must be from 1"),
        ([*RUN, "--timeout", "nan"], "timeout must be from"),
        ([*RUN, "--pass-mark", "mrr"], "NAME=VALUE"),
        ([*RUN, "--target", "bot:answer", "--name", " "], "A name is one line"),
        (["show", "x"], "no store"),
    ],
)
def test_bad_usage_names_its_cause_and_stores_nothing(arguments, message):
    write("bad.py", "1 / 0")
    done = chidu_cli(*arguments, expect=2)
    assert message in done.stderr
    assert done.stdout == ""
    assert not Path(".chidu").exists()


def test_a_model_that_cannot_be_had_stops_the_run_before_the_app_is_called(tmp_path):
    done = chidu_cli("run", "cases.csv", "--target", "bot:answer", "--judge-model-dir", tmp_path, expect=2)
    assert "--judge rules" in done.stderr
    assert "thinking" not in done.stderr
    assert chidu_json("list") == {"experiments": []}


def test_importing_chidu_loads_nothing_heavy_and_every_public_name_exists():
    probe = (
        "import sys, chidu, chidu.cli; print(sorted({'pydantic', 'sqlalchemy', 'numpy', 'rich'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "[]"
    assert [getattr(chidu, name).__name__ for name in chidu.__all__] == chidu.__all__
