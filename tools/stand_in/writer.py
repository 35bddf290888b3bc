"""Valid replies to the prompts of `chidu dataset generate`: a sentence with a gap in it, put as a question."""

import re

_SECTION = re.compile(r"<(source|asked|question)\b[^>]*>(.*?)</\1>", re.DOTALL)
_SENTENCE = re.compile(r"[^。！？.!?\n]+[。！？.!?]")
_WORD = re.compile(r"\d+|[\u4e00-\u9fff]{1,2}|[A-Za-z]+")
_FORMS = {
    "en": {"gap": "what", "joint": " ", "both": ", and ", "end": "?", "unknown": "Who first decided that {}?"},
    "zh": {"gap": "多少", "joint": "", "both": "，", "end": "？", "unknown": "是谁最先决定{}的？"},
}
_SHORTEST = 4


def reply_to(prompt: str) -> dict:
    """The form on the prompt's last lines shows what is wanted."""
    shown: dict[str, list[str]] = {"source": [], "asked": [], "question": []}
    for tag, text in _SECTION.findall(prompt):
        shown[tag].append(text)
    fields = re.findall(r'"(\w+)": ', prompt.rpartition(">")[2])
    if "answerable" in fields:
        wanted = set(_WORD.findall(shown["question"][0].lower()))
        found = any(_words_of(source) >= wanted for source in shown["source"])
        return {"reason": f"{'A' if found else 'No'} source has all its words.", "answerable": found}
    forms = _FORMS["zh" if "用中文" in prompt.rpartition(">")[2] else "en"]
    usable = ([it for it in _SENTENCE.findall(text) if len(_WORD.findall(it)) >= _SHORTEST] for text in shown["source"])
    drafts = (_draft(sentences, fields, forms) for sentences in zip(*usable, strict=False))
    return next((it for it in drafts if it["question"] not in shown["asked"]), dict.fromkeys(fields, ""))


def _words_of(source: str) -> set[str]:
    """Chinese words may start at any character."""
    return {word for start in range(len(source)) for word in _WORD.findall(source[start : start + 30].lower())}


def _draft(sentences: tuple[str, ...], fields: list[str], forms: dict[str, str]) -> dict:
    questions, answers = [], []
    for sentence in sentences:
        words = _WORD.findall(sentence)
        at = max(range(len(words)), key=lambda index: (words[index].isdigit(), index))
        answers.append(words[at])
        words[at] = forms["gap"] if "answer" in fields else words[at]
        questions.append(forms["joint"].join(reversed(words) if "plain_question" in fields else words))
    question = forms["both"].join(questions)
    written = {
        "quote": sentences[0],
        "second_quote": sentences[-1],
        "answer": forms["both"].join(answers),
        "question": question + forms["end"] if "answer" in fields else forms["unknown"].format(question),
    }
    return {field: written.get(field, written["question"]) for field in fields}
