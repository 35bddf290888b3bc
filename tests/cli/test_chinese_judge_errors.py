"""Mistakes about judges, metrics, options, runs, baselines and the store are explained in Chinese."""

import json
import re
import shlex
import socket
from pathlib import Path

import pytest
from support import answered_cases, chidu_cli, write, write_rows

RUN = "run cases.jsonl --judge rules"
JUDGED_BY = "run cases.jsonl --judge"
MISTAKES = [
    ("export a 报告.pdf", "扩展名"),
    ("export a cases.jsonl/a.md", "不是文件夹"),
    (f"{JUDGED_BY} rulez", "没有名为 'rulez' 的评判器"),
    (f"{JUDGED_BY} acme/m", "没有名为 'acme' 的服务商"),
    (f"{JUDGED_BY} 'a{{b}}/m'", "没有名为 'a{b}' 的服务商"),
    (f"{JUDGED_BY} deepseek", "请同时指定评判器的模型"),
    (f"{JUDGED_BY} $URL", "地址请写在 --judge-base-url 中"),
    (f"{JUDGED_BY} m --judge-base-url nowhere", "评判器的地址应形如"),
    (f"{JUDGED_BY} stand-in --judge-base-url $URL --input-price 1", "缺一不可"),
    (f"{JUDGED_BY} m --judge-base-url $CLOSED", "无法连接"),
    (f"{JUDGED_BY} stand-in --judge-base-url $URL --judge-attempts 0", "attempts 不能小于 1"),
    (f"{JUDGED_BY} stand-in --judge-base-url $URL --judge-cascade 0.9", "0.01 到 0.5 之间"),
    (f"{JUDGED_BY} stand-in --judge-base-url $URL --currency EUR", "currency 必须是 'CNY' 或 'USD'"),
    (f"{JUDGED_BY} stand-in --judge-base-url $URL --judge-prompts nowhere", "没有提示词文件"),
    (f"{JUDGED_BY} stand-in --judge-base-url $URL --budget 1", "--budget 是金额"),
    (f"{JUDGED_BY} stand-in --judge-base-url $URL --baseline a.json", "基线用的是评判器 rules"),
    (f"{JUDGED_BY} local --judge-model-dir nowhere", "nowhere 中没有 tokenizer.json 和 model.safetensors"),
    (f"{RUN} --embeddings-base-url $URL", "请加上 --embeddings MODEL"),
    (f"{RUN} --embeddings ollama", "请同时指定向量模型"),
    (f"{RUN} --metrics corectness", "corectness"),
    (f"{RUN} --concurrency 0", "必须在 1 到 1000 之间"),
    (f"{RUN} --concurrency many", "'--concurrency' 必须是整数"),
    (f"{RUN} --timeout long", "'--timeout' 必须是数字"),
    (f"{RUN} --judg rules", "没有 --judg 这个选项"),
    (f"{RUN} --name", "选项 '--name' 需要一个值"),
    (f"{RUN} --lang fr", "只能是 en 或 zh"),
    (f"{RUN} --name ' '", "1 到 255 个字符"),
    (f"{RUN} --name a", "运行 'a' 已经完成"),
    (f"{RUN} --db mysql://host/name", "不支持 mysql"),
    (f"{RUN} --db cases.jsonl/sub/store.db", "路径中有一段不是目录"),
    ("run nothing --judge rules", "没有名为 'nothing' 的数据集"),
    ("run cases.jsonl@9 --judge rules", "没有版本 9"),
    ("shw", "没有 'shw' 这个命令"),
    ("show", "缺少参数 'NAME'"),
    ("show aa", "没有名为 'aa' 的运行。是否想写 'a'？"),
    ("show '{a}'", "没有名为 '{a}' 的运行"),
    ("show a --db nowhere.db", "处没有库"),
    ("show a --db cases.jsonl", "这个文件不是数据库"),
    ("show a --case 99", "没有用例 '99'"),
    ("show a --diagnosis luck", "没有名为 'luck' 的诊断"),
    ("rescore a --name a", "请换一个 --name"),
    ("compare a strict", "correctness 的定义、版本或及格线不同"),
    ("compare a.json strict", "也可以加 --rescore"),
    ("compare a a --primary luck", "主要指标必须是每次运行都有的指标"),
    ("gate a --min correctness=80", "correctness 的最低值必须在 0 到 1 之间"),
    ("gate a --min correctness=high", "需要数字"),
    ("gate a --min luck=0.5", "没有名为 'luck' 的指标"),
    ("gate a --min correctness^2=0.5", "需要 --repeats"),
    ("gate strict --baseline a", "chidu rescore a --judge rules"),
    ("gate a --baseline nowhere.json", "文件或目录不存在"),
    ("gate a --baseline other.json", "不是基线文件"),
    ("gate a --baseline damaged.json", "应按顺序包含 2 个用例"),
    ("judge calibrate a", "还没有 correctness 的人工标注"),
    ("judge prompts cases.jsonl", "已有同名文件"),
    ("push a", "指定服务器"),
    ("trace list --since yesterday", "时间应形如"),
    ("rule add r --metrics correctness", "不需要参考答案的内置指标"),
]
_COMMANDS = re.compile(r"`[^`]*`|^  chidu .*", re.MULTILINE)
_FROM_ELSEWHERE = re.compile(r"（(?:HTTP|Cannot connect).*）")
_ENGLISH = re.compile(r"Error:|(?<![\w-])[A-Za-z]+ [a-z]+ [a-z]+\b", re.ASCII)


def assert_in_chinese(done, cause):
    message = done.stderr[done.stderr.index("错误：") :]
    assert cause in message
    assert not _ENGLISH.search(_FROM_ELSEWHERE.sub("", _COMMANDS.sub("", message))), message


@pytest.fixture(autouse=True)
def _cases():
    write_rows("cases.jsonl", answered_cases(2))


def store_runs():
    chidu_cli(*RUN.split(), "--name", "a", "--metrics", "correctness", "--report", "a.json")
    chidu_cli("rescore", "a", "--name", "strict", "--pass-mark", "correctness=0.9")
    write("other.json", "{}")
    write("damaged.json", json.dumps(json.loads(Path("a.json").read_bytes()) | {"trials": []}))


@pytest.mark.parametrize(("command", "cause"), MISTAKES, ids=[command for command, _ in MISTAKES])
def test_a_mistake_is_explained_in_the_locales_language(command, cause, stand_in, monkeypatch):
    if not command.startswith("run cases.jsonl --") or re.search(r" a\b", command):
        store_runs()
    monkeypatch.setenv("LANG", "zh_CN.UTF-8")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # It never listens, so it refuses every connection.
        command = command.replace("$CLOSED", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        assert_in_chinese(chidu_cli(*shlex.split(command.replace("$URL", stand_in.url)), expect=2), cause)


def test_a_judge_that_refuses_the_key_is_reported_in_chinese(stand_in):
    stand_in.set(key="another")
    assert_in_chinese(chidu_cli("run", "cases.jsonl", *stand_in.flags, "--lang", "zh", expect=2), "拒绝了密钥")


@pytest.mark.parametrize(("mistake", "cause"), [("--concurrency=0", "1 到 1000"), ("--nothing", "没有 --nothing")])
def test_the_flag_and_the_file_choose_the_language_even_if_the_options_are_bad(mistake, cause):
    assert "Error: " in chidu_cli(*RUN.split(), mistake, expect=2).stderr
    assert_in_chinese(chidu_cli(*RUN.split(), mistake, "--lang", "zh", expect=2), cause)
    write("chidu.toml", 'lang = "zh"')
    assert_in_chinese(chidu_cli(*RUN.split(), mistake, expect=2), cause)
