"""Mistakes in files, columns and targets are explained in Chinese under `--lang zh`."""

import re
import shlex
import socket

import pytest
from support import chidu_cli, write

ENGLISH_SENTENCE = re.compile(r"(?<![\w-])[A-Za-z]+ [a-z]{2,}\b")
CASES = "问题,标准答案,实际回答\n保修多久？,一年,一年\n"
TURNS = '{"turns": ["你好", "保修多久？"]}'

BAD_FILES = [
    ("a.json", "{", "第 1 行第 2 个字符：不是有效的 JSON：缺少用英文双引号括起的键名，位于末尾"),
    ("a.json", '[{"问题": "甲"},]', "请删除右括号前的逗号"),
    ("a.json", '[// 注\n{"问题": "甲"}]', "不能有注释"),
    ("a.json", "3", "应为用例的列表，实际是 '3'"),
    ("a.json", '[{"问题": "甲"}, "{乙}"]', '第 2 项：应为形如 {"question": "…"} 的对象，实际是 \'{乙}\''),
    ("a.json", '{"问题": ["甲", "乙"], "标准答案": ["丙"]}', "各列的长度不同：'问题' 有 2 项，'标准答案' 有 1 项"),
    ("a.json", '{"上": [{"问题": "甲"}], "下": [{"问题": "乙"}]}', "有多个用例列表：'上', '下'"),
    ("a.jsonl", '{"问题": "甲"}\n{"问题": ["乙"]}', "第 2 行，'问题' 列：应为文字，实际是列表"),
    ("a.jsonl", '{"问题": "甲", "问题": "乙"}', "键 '问题' 在同一个对象中出现了两次"),
    ("a.jsonl", '{"问题": "甲", "contexts": [{"{页}": "乙"}]}', "但只有 '{页}'"),
    ("a.jsonl", '{"问题": "甲", "contexts": [{"text": "乙", "score": "高"}]}', "score 必须是数字，不能是 '高'"),
    ("a.jsonl", '{"问题": "甲", "contexts": ["乙"], "context_ids": [1, 2]}', "有 1 个上下文，却有 2 个上下文 id"),
    ("a.jsonl", '{"问题": "甲", "history": [{"role": "旁白", "content": "乙"}]}', "无法识别角色 '旁白'"),
    ("a.jsonl", '{"问题": "甲", "expected_tools": "退款(七)"}', "参数 '七' 没有名称"),
    ("a.jsonl", '{"问题": "甲", "备注": ' + "[" * 70 + "]" * 70 + "}", "值的嵌套超过上限 64 层"),
    ("a.xls", "<html><table></table></html>", "其实是网页（HTML）"),
    ("a.yaml", "- 问题: 甲\n  问题: 乙\n", "第 2 行：键 '问题' 出现了两次"),
    ("a.yaml", "- 问题: {{甲}}\n", "键必须是普通文字"),
    ("a.csv", "问题,contexts\n甲,['乙\n", "第 2 行，'contexts' 列：\"['乙\" 开头像列表"),
    ("a.csv", "问题" + ",列" * 16_384 + "\n甲\n", "列数超过上限 16,384"),
]

BAD_COMMANDS = [
    ("run none.csv", "none.csv：文件不存在"),
    ("run cases.csv --encoding 国标", "无法识别编码 '国标'"),
    ("run cases.csv --encoding ascii", "第 1 行：内容不是有效的 ascii 编码"),
    ("run cases.csv --column {题}=问题", "没有 '{题}' 这个字段"),
    ("run cases.csv --column question=问题 --column answer=问题", "只能指定一次"),
    ("dataset export 售后 out.pdf", "out.pdf：用例只能写成这些格式之一"),
    ("dataset export 售后 none/out.csv", "none/out.csv：无法写入：文件或文件夹不存在"),
    ("dataset export 售后 labels.csv", "labels.csv 中有人工标注"),
    ("dataset check cases.csv --chunks cases.csv", "cases.csv，第 2 行：片段需要 text"),
    ("judge calibrate --judge rules --labels cases.csv", "没有标注列"),
    ("judge calibrate --judge rules --labels labels.csv", "第 2 行：标注应填 是/否（或 yes/no、1/0），实际是 '也许'"),
    ("run cases.csv --target bot", "请用 文件.py:名称"),
    ("run cases.csv --target none.py:answer", "文件 none.py 不存在"),
    ("run cases.csv --target zh_bot.py:reply", "zh_bot.py 中没有 reply。其中定义了：Bot, answer"),
    ("run cases.csv --target zh_bot.py:Bot", "是一个没有 __call__ 的类"),
    ("run cases.csv --target zh_bot.py:NAME", "的类型是 str"),
    ("run turns.jsonl --target zh_bot.py:answer", "只接收单个问题"),
    ("run cases.csv --target ftp://127.0.0.1/", "URL 应形如"),
    ("run cases.csv --target URL", "拒绝连接\n请确认应用正在运行"),
    ("run cases.csv --target URL --input-key query", "--input-key 只用于 Python 代码"),
    ("run cases.csv --target URL --target-preset ragflow", "预设 ragflow 需要"),
    ("run cases.csv --target URL --target-header X-User=张三", "请求头 'X-User' 中有换行或非 ASCII 字符"),
    ("run cases.csv --target URL --target-header X-Key=${NOT_SET_ANYWHERE}", "需要环境变量 NOT_SET_ANYWHERE"),
    ("""run cases.csv --target URL --target-request '{"q": {{question}}}'""", "占位符要放在引号里"),
    ("""run cases.csv --target URL --target-request '{"q": "{{问题}}"}'""", "无法识别的占位符 {{问题}}"),
    ("""run cases.csv --target URL --target-request '{"q": "问：{{question}}"}'""", "更长的字符串"),
    ("""run cases.csv --target URL --target-request '{"q": 1}'""", "请求没有发送问题"),
    ("""run turns.jsonl --target URL --target-request '{"q": "{{question}}"}'""", "请求只发送单个问题"),
    ("dataset generate none.md", "none.md：文件或文件夹不存在"),
    ("dataset generate docs", "没有可用来出题的文字。\ndocs/旧.doc：不支持 .doc 文档"),
    ("dataset generate 手册.md --kinds 简单", "不能是 '简单'"),
    ("dataset generate 手册.md --save-chunks chunks.csv", "扩展名必须是 .jsonl"),
    ("dataset generate 手册.md -o cases.csv", "cases.csv 已存在，且被修改过或另有来源"),
]


@pytest.fixture
def closed_port():
    """A port that is ours but does not listen, so that connections are refused."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    ("files", "command", "cause"),
    [
        *(pytest.param({name: text}, f"dataset import {name}", cause, id=name) for name, text, cause in BAD_FILES),
        *(pytest.param({}, command, cause, id=command) for command, cause in BAD_COMMANDS),
    ],
)
def test_a_mistake_is_explained_in_chinese(files, command, cause, closed_port):
    usual = {
        "cases.csv": CASES,
        "turns.jsonl": TURNS,
        "labels.csv": "问题,标准答案,实际回答,标注\n保修多久？,一年,一年,也许\n",
        "zh_bot.py": "NAME = '客服'\nclass Bot: ...\ndef answer(question): ...\n",
        "手册.md": "整机保修一年。",
        "docs/旧.doc": "旧",
    }
    for name, text in (usual | files).items():
        write(name, text)
    url = f"http://127.0.0.1:{closed_port}/v1"
    arguments = [url if it == "URL" else it for it in shlex.split(command)]
    if arguments[0] == "run":
        arguments += ["--judge", "rules"]
    elif arguments[1] == "export":
        chidu_cli("dataset", "import", "cases.csv", "--name", "售后")
    elif arguments[1] == "generate":
        arguments += ["--judge", "model", "--judge-base-url", url]
        arguments += [] if "-o" in arguments else ["-o", "new.csv"]

    message = chidu_cli(*arguments, "--lang", "zh", expect=2).stderr.partition("错误：")[2]

    assert cause in message
    assert not ENGLISH_SENTENCE.search(message)
