from support import chidu_cli, chidu_json


def test_check_shows_that_an_endpoint_works_and_what_it_accepts(stand_in):
    stand_in.set(provider="dashscope")
    result = chidu_json("judge", "check", *stand_in.flags)
    assert {case["outcome"] for case in result["cases"]} == {"right"}
    assert result["accepts"]["structured_output"] == "json_object"
    assert result["accepts"]["extra_fields"] == {"enable_thinking": False}
    assert "9 个用例答对 9 个" in chidu_cli("judge", "check", *stand_in.flags, "--lang", "zh").stdout


def test_check_can_fail(stand_in):
    stand_in.set(faults={"apology": 1})
    assert "cannot help" in chidu_cli("judge", "check", *stand_in.flags, "--judge-attempts", 1, expect=3).stdout
    stand_in.set(faults={"lenient": 1})
    outcomes = [case["outcome"] for case in chidu_json("judge", "check", *stand_in.flags, expect=1)["cases"]]
    assert outcomes.count("wrong") == 6
