from importlib import resources
from pathlib import Path

import pytest
from support import chidu_cli

import chidu
from chidu.datasets.reading import read_cases
from chidu.demo.story import handbook


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_demo_tells_the_whole_story(language):
    shown = chidu_cli("demo", "--judge", "rules", "--lang", language).stdout
    diagnoses = chidu.load_report(f"chidu-demo-{language}-v1").diagnoses
    assert diagnoses.keys() >= {"ok", "retrieval_miss", "generation_error"}
    assert "app_error" not in diagnoses
    comparison = chidu.compare(f"chidu-demo-{language}-v1", f"chidu-demo-{language}-v2")
    change = comparison.metrics["correctness"]
    assert (comparison.verdict, change.corrected) == ("better", None)
    assert change.regressed[0] == "4"  # Its words are spread over a chunk that does not answer it.
    assert {"en": "model-written", "zh": "由模型编写"}[language] in "".join(shown.split())
    assert "should_decline" in Path("chidu-demo.html").read_text(encoding="utf-8")
    assert "chidu run cases.xlsx --target bot.py:answer" in shown


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_relevant_id_is_in_the_handbook(language):
    cases = list(read_cases(resources.files("chidu.demo") / f"data/questions.{language}.csv").cases)
    assert len(cases) == 50
    assert {chunk for case in cases for chunk in case.relevant_ids} <= handbook(language).keys()
