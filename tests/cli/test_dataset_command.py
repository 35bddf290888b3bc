from support import chidu_cli, chidu_json, write


def test_import_list_diff_export_and_run_a_version():
    write("a.csv", "id,客户提问,标准答案,实际回答\n1,保修多久？,一年,一年\n2,运费多少？,=12 元,十二元\n")
    write("b.csv", "id,客户提问,标准答案,实际回答\n1,保修多久？,两年,一年\n3,能退吗？,能,能\n")
    imports = [
        chidu_cli("dataset", "import", file, "--name", "售后", "--column", "question=客户提问").stdout
        for file in ("a.csv", "a.csv", "b.csv")
    ]
    assert [line.split(":")[0] for line in imports] == ["Stored 售后@1", "Unchanged", "Stored 售后@2"]
    assert [it["version"] for it in chidu_json("dataset", "list")["datasets"]] == [2]
    assert [it["version"] for it in chidu_json("dataset", "list", "售后")["datasets"]] == [1, 2]

    diff = chidu_json("dataset", "diff", "售后")
    assert diff == chidu_json("dataset", "diff", "售后@1", "售后@2")
    assert (diff["added"], diff["removed"], diff["changed"]) == (["3"], ["2"], {"1": ["references"]})
    assert "+ 两年" in chidu_cli("dataset", "diff", "售后").stdout

    chidu_cli("dataset", "export", "售后@1", "out.xlsx")
    chidu_cli("dataset", "import", "out.xlsx")
    assert chidu_json("dataset", "diff", "售后@1", "out")["unchanged"] == 2
    assert chidu_json("run", "售后@1", "--judge", "rules")["cases"][0]["diagnosis"] == "ok"


def test_a_bad_row_names_its_place_and_imports_nothing():
    write("bad.jsonl", '{"question": "fine"}\n{"question": \n')
    assert "bad.jsonl" in chidu_cli("dataset", "import", "bad.jsonl", expect=2).stderr
    assert chidu_json("dataset", "list") == {"datasets": []}


def test_a_sheets_faults_are_told_in_the_reports_language():
    write("a.csv", "问题,是否可回答\n保修多久？,{也许}\n")
    said = {lang: chidu_cli("dataset", "import", "a.csv", "--lang", lang, expect=2).stderr for lang in ("en", "zh")}
    assert said["en"].startswith("Error: a.csv, row 2, column '是否可回答': expected true or false")
    assert said["zh"] == "错误：a.csv，第 2 行，'是否可回答' 列：应填 是/否（或 true/false、1/0），实际是 '{也许}'\n"
    write("chidu.toml", 'lang = "zh"\n')
    assert "没有找到问题列" in chidu_cli("run", write("b.csv", "甲,乙\n1,2\n"), expect=2).stderr
    assert chidu_cli("run", write("c.json", "{"), expect=2).stderr.startswith("错误：c.json，第 1 行")
