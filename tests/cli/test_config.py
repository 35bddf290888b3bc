import pytest
from support import answered_cases, chidu_cli, chidu_json, write, write_rows

import chidu

SETTINGS = """
dataset = "cases.jsonl"
target = "bot.py:answer"
metrics = ["correctness", "context_precision"]
judge = "team-model"
judge-base-url = "{url}"
judge_extra_body = {{ seed = 7 }}
pass_marks = {{ context_precision = 0.9 }}
db = "runs.db"
"""


@pytest.mark.parametrize(("file", "head"), [("chidu.toml", "\ufeff"), ("pyproject.toml", "[tool.chidu]")])
def test_a_team_writes_its_options_once(stand_in, monkeypatch, file, head):
    write_rows("cases.jsonl", answered_cases(2)), write("bot.py", "def answer(question): return '11 months'")
    write(file, head + SETTINGS.format(url=stand_in.url))
    result = chidu_json("run", "--name", "a")
    assert (result["target"], result["judge"]) == ("bot.py:answer", "team-model")
    assert list(result["metrics"]) == ["correctness", "context_precision"]
    assert stand_in.log[0]["body"]["seed"] == 7
    assert [run["name"] for run in chidu_json("list")["experiments"]] == ["a"]

    # Another judge does not inherit this one's address, and the environment outranks the file.
    assert chidu_json("run", "--judge", "rules", "--target", "")["target"] is None
    assert "api.deepseek.com needs a key" in chidu_cli("run", "--judge", "deepseek/m", expect=2).stderr
    monkeypatch.setenv("CHIDU_DB", "other.db")
    assert chidu_json("list")["experiments"] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Name the questions"),
        ("judg = 'rules'", "Did you mean judge?"),
        ("repeats = true", "repeats must be a whole number"),
        ("judge_api_key = 'sk-secret'", "no place for a key"),
        ("dataset = cases.csv", "line 1"),
    ],
)
def test_a_bad_file_is_explained(text, message):
    write("chidu.toml", text)
    errors = chidu_cli("run", expect=2).stderr
    assert message in errors
    assert "sk-secret" not in errors


@pytest.mark.parametrize("text", ["no", "false", ""])
def test_text_is_not_taken_for_a_switch(text):
    first = chidu.evaluate(answered_cases(1), judge="rules", name="a")
    with pytest.raises(chidu.ChiduError, match="replace must be True or False"):
        chidu.evaluate(answered_cases(2), judge="rules", name="a", replace=text)
    assert len(chidu.load_report("a").cases) == len(first.cases) == 1


def test_an_unknown_argument_names_the_function():
    with pytest.raises(TypeError, match=r"evaluate\(\): got an unexpected keyword argument 'repeat'"):
        chidu.evaluate(answered_cases(1), repeat=2)


def test_metrics_may_stand_between_chinese_commas():
    run = chidu.evaluate(answered_cases(1), judge="rules", metrics="correctness，contains、exact_match")
    assert list(run.metrics) == ["correctness", "contains", "exact_match"]
