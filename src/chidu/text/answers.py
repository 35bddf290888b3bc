"""What an answer asserts, once courtesy, refusals, markup and talk about its sources are set aside."""

import re
from collections.abc import Iterator

from chidu.text.segments import clauses, sentences
from chidu.text.words import TOKEN, size

_SOURCE_ZH = "(?:资料|文档|文件|上下文|知识库|材料|文本|原文|文中|段落|文章|信息|内容|手册|检索结果|搜索结果)"
_SOURCE_EN = (
    r"(?:contexts?|passages?|documents?|documentation|texts?|sources?|information|knowledge base|materials?|"
    r"articles?|excerpts?|handbook|manual|search results)"
)
_NUMBERS = r"(?: \d{1,2}(?:(?:,| and|, and| &) (?:passage )?\d{1,2}){0,5})?"
_THE_SOURCE = (
    rf"(?:(?:the|these|this|my|our|your) )?(?:(?:provided|given|available|retrieved|above|supplied|three) ){{0,2}}"
    rf"{_SOURCE_EN}{_NUMBERS}(?: (?:you |I was )?(?:provided|given|above|available|I have))?"
)
_CITATION = (
    r"\[\^?\d{1,3}(?:[,，\-] ?\d{1,3}){0,9}\^?\]|【\d{1,3}[^【】]{0,20}】"
    r"|[(（\[](?:(?:see |from )?(?:source|passage|doc|document|ref)s?\b|来源|出处|参见)[^()（）\[\]]{0,60}[)）\]]"
)
_MARKER = (
    r"[-*•·>+](?=\s)|[•·]|\d{1,2}[.)](?!\d)|\d{1,2}、(?!\d)"
    r"|[(（]\d{1,2}[)）]|[①-⑳]|[一二三四五六七八九十]、|step \d+[:.]"
)
_LEAD_IN = re.compile(
    rf"(?:[\s,，、:：*]|{_MARKER}|{_CITATION}"
    rf"|(?:根据|依据|基于|按照|据|从)[^，,。：:]{{0,12}}{_SOURCE_ZH}(?:可知"
    r"|显示|来看|的?(?:规定|描述|说明))?(?=[，,：:])"
    rf"|(?:根据|依据)(?:提供的|上述|以上|现有)?{_SOURCE_ZH}|{_SOURCE_ZH}中?(?:显示|表明|提到|指出)"
    r"|(?:您好|你好|亲|好的|(?:很|非常|十分|实在)?(?:抱歉|遗憾)"
    r"|对不起|不好意思|首先|其次|最后|总之|综上(?:所述)?|总的来说"
    r"|请注意|需要注意的是|例如|比如|同时|因此)[，,！!：:]|答案?[：:]|答案[是为]"
    r"|并且|而且|且|但是|但|不过|此外|另外|所以"
    rf"|(?:based (?:solely )?on|according to|as (?:stated|mentioned|described) in|from|per) {_THE_SOURCE}"
    rf"(?: in {_THE_SOURCE})?[,:]"
    rf"|{_THE_SOURCE} (?:also )?(?:states?|says?|mentions?|indicates?|notes?|suggests?)(?: that)?\b"
    r"|(?:hello|hi|hm+|oops|sure|certainly|of course|okay|ok|(?:I['’]m "
    r"|I am |we['’]re |we are )?(?:so |very )?sorry|I apologi[sz]e"
    r"|unfortunately|however|therefore|additionally|also|in addition|overall|in summary|in conclusion|finally"
    r"|furthermore|moreover|for example|as an AI(?: language model)?)[,!]"
    r"|(?:and|but|plus|I'm afraid|(?:please )?note that|it(?:'s| is) (?:important to note|worth noting) that) "
    r"|(?:the )?answer(?: is\b|:))",
    re.I,
)
_TRAILER = re.compile(rf"(?:{_CITATION}|,? (?:according to|based on|as (?:stated|mentioned) in) {_THE_SOURCE})$", re.I)
_COURTESY = re.compile(
    r"(?:您好|你好|嗨|好的|亲|再见|不客气|(?:很|非常)?抱歉|对不起"
    r"|不好意思|谢谢[您你]?|hello|hi|hey|sure|certainly|okay|ok"
    r"|(?:hello|hi) there|good (?:morning|afternoon|evening|luck|question)|great question|goodbye|you're welcome"
    r"|(?:I['’]m |I am )?sorry|I apologi[sz]e)$"
    r"|.{0,6}[让令劳][您你](?:久等|费心|失望)|.{0,6}给[您你](?:带来|造成|添).{0,6}(?:不便|麻烦|困扰)"
    r"|(?:sorry|apologies) (?:for|about|to keep)\b"
    r"|希望.{0,20}(?:帮|有用|解答)|(?:感谢|谢谢)[您你]|祝[您你]|很高兴|请谅解|敬请谅解|我是.{0,12}(?:助手|客服|机器人)"
    r"|(?:如|若).{0,8}(?:其他|其它|任何|更多|还有|疑问).{0,24}(?:随时"
    r"|联系|告诉|咨询|提问)|欢迎.{0,6}(?:咨询|提问)|请随时"
    r"|(?:I )?hope (?:this|that)|thanks?\b(?! to)|(?:please )?(?:let me know|feel free)|have a (?:nice|good|great)"
    r"|if you (?:have|need) (?:any |some )?(?:other |more |further |additional )?(?:questions|help|assistance)"
    r"|(?:I'm |I am |I'd be |I would be )?(?:happy|glad) to\b|I(?:'m| am) (?:an?|your) .{0,24}(?:assistant|model)"
    r"|I can help\b|that's (?:it|all)$"
    rf"|{_THE_SOURCE} (?:provides?|gives?|contains?|repeats?) .{{0,30}}information"
    r"|here (?:is|are|'s) .{0,80}(?:answer|steps|summary)\b",
    re.I,
)
# These are titles and names too, so they count only after the answer proper.
_SIGN_OFF = re.compile(
    r"(?:(?:happy|safe|merry|enjoy|stay) (?:your |the )?[a-z]+|cheers|take care|see you(?: [a-z]+){0,2}|all the best"
    r"|(?:best|kind|warm) (?:regards|wishes)|(?:祝|愿)\w{2,10}|\w{2,4}愉快|期待[您你].{0,10}|欢迎.{0,4}光临)\W*$",
    re.I,
)
_TELLS = "(?:提及|提到|说明|涉及|记载|给出|写明|介绍)"
_REFUSAL = re.compile(
    r"(?:无法|不能|没法|没办法|难以|不会|不便|未能)(?:为您|为你|给您|直接|准确|据此|(?:根据|从).{1,14}?){0,2}"
    r"(?:回答|作答|解答|答复|得知|(?:确定|判断)(?!.{0,12}[时的]，)|(?:提供|给出).{0,20}(?:答案|信息|回答|帮助))"
    r"|^(?:这个?(?:问题)?)?我?们?(?:也|还|并|暂时?|目前|真的){0,2}不太?(?:知道|清楚|确定|了解)"
    r"|^这个?问题\w{0,6}不太?(?:知道|清楚|确定|了解)|难[倒住]我了"
    r"|(?:没有?|未能?|无法)(?:在.{1,14}?)?(?:找到|查到|查询到|检索到"
    r"|搜到).{0,30}(?:信息|内容|资料|答案|记录|说明|规定|文档|结果)"
    r"|(?:找|查)不到.{0,30}(?:信息|内容|资料|答案)|^(?:未找到|没有?找到|未知|未提及|无可奉告|无答案)$"
    rf"|{_SOURCE_ZH}[中里内]?(?:并|也|均|都|暂时?){{0,2}}(?:没有?|未|不)(?:明确|直接|具体)?(?:{_TELLS}|提供|找到)"
    rf"|{_SOURCE_ZH}[中里内](?:并|也|暂时?)?(?:没有|无|不包含)|未在.{{0,14}}{_TELLS}"
    r"|(?:没有|暂无|无|缺少|缺乏)(?:足够|相关|关于|有关|这方面).{0,30}(?:信息|资料|内容|记录|说明|答案)"
    r"|答不[上出了]|帮不[上了]|無法(?:回答|作答|確定|得知)|(?:沒有|找不到)相關(?:的)?(?:資[訊料]|信息|內容)"
    r"|(?:信息|资料)不足|超出了?我的|^我(?:无法|不能|没法)"
    r"|\b(?:I|we) (?:really |still )?(?:do not|don't) know|\bI(?:'m| am) (?:not (?:sure|certain|able)|unable|unsure)"
    r"|\bI (?:cannot|can't|can not|could not|couldn't|was unable to|wasn't able to|did not|didn't|do not|don't) "
    r"(?:\w+ly )?(?:answer|find|help|assist|provide|say|tell|determine|give|locate|have|see|confirm)"
    r"|\b(?:unable to|not possible to|impossible to|cannot|can't) (?:be )?(?:answer|determine)"
    r"|\bunable to (?:find|provide|give) (?:\w+ ){0,3}(?:answer|information)"
    rf"|\b{_THE_SOURCE} (?:do(?:es)?|did) ?(?:not|n't) (?:\w+ly )?"
    r"(?:mention|say|contain|provide|specify|include|state|cover|address|give|have|answer|offer|discuss|indicate)"
    rf"|\bnone of {_THE_SOURCE}|\bnothing (?:about|in|on) .{{0,40}}{_SOURCE_EN}"
    rf"|\bnot (?:\w+ly )?(?:mentioned|specified|stated|provided|found|covered|available|given) in {_THE_SOURCE}"
    r"|\b(?:no|not enough|insufficient|(?:n't|not) (?:have )?(?:any|enough)) (?:\w+ )?(?:information|mention)\b"
    r"(?! (?:is|will be) (?:shared|stored|collected|sent|sold))"
    r"|^(?:(?:I have )?no (?:idea|answer)(?: found)?|unknown|not (?:sure|found|mentioned|specified)|don't know)$"
    r"|\b(?:outside|beyond) (?:of )?my (?:knowledge|scope)|\b(?:is|'s) beyond me$",
    re.I,
)
# What may stand beside a refusal without being an answer.
_REFERRAL = re.compile(
    r"(?:建议|请|麻烦|[您你]可以|可以?|如需|如果|若).{0,30}(?:联系"
    r"|咨询|查阅|查看|参考|提供|询问|尝试|换个|访问|致电|转|核实)"
    r"|我(?:会|将|可以|只能|只是|是|还在)|作为|以(?:便|获)|关于|对于|这个问题$"
    r"|.{0,6}[帮为给][您你]转|(?:let me|I(?:'ll| will| can)) (?:get|connect|transfer|pass|put|hand|find|ask|forward)\b"
    r"|.{0,50}\b(?:please|you (?:may|might|can|could|should)|recommend|suggest|try)\b.{0,30}"
    r"\b(?:contact|consult|check|refer|reach|ask|provid|rephras|visit|call|clarif)"
    r"|(?:contact|consult|check|ask)\b|(?:I|it|they) (?:can only|only)\b|if you\b",
    re.I,
)
_TURN = re.compile(r"(?<=[，,])(?=\s?(?:但|不过|but\b|however\b))|(?<=.)(?= but )", re.I)
_EDGE = " \t\r\n。.！!，,；;*"
_LONGEST_TRAILER = 120


def claims(answer: str, question: str = "") -> list[str]:
    """The answer's factual claims, each a substring of it. A refusal, a greeting or an empty answer has none."""
    return [claim for group in claims_by_sentence(answer, question) for claim in group]


def claims_by_sentence(answer: str, question: str = "") -> list[list[str]]:
    """The claims, grouped so that a clause can be read with the subject of its sentence."""
    return _read(answer, question)[0]


def declines(answer: str) -> bool:
    """Whether the answer only declines. Saying no is an answer, and so is a refusal followed by one."""
    found, refused = _read(answer, "")
    return refused and not found


def _read(answer: str, question: str) -> tuple[list[list[str]], bool]:
    echo = TOKEN.findall(question.casefold())
    groups: list[list[str]] = []
    refused = False
    for sentence in _assertions(answer):
        if len(echo) > 2 and TOKEN.findall(sentence.casefold()) == echo:
            continue
        if (refused or any(groups)) and _SIGN_OFF.match(sentence) and _is_exclaimed_last(sentence, answer):
            continue
        group = []
        for clause in filter(None, (_bare(c) for part in _TURN.split(sentence) for c in clauses(part))):
            if _REFUSAL.search(clause.replace("’", "'")):
                refused = True
            elif not _COURTESY.match(clause):
                group.append(clause)
        groups.append(group)
    if refused:
        groups = [[claim for claim in group if not _REFERRAL.match(claim)] for group in groups]
    return [group for group in groups if group], refused


def _is_exclaimed_last(sentence: str, answer: str) -> bool:
    rest = answer.rpartition(sentence)[2]
    return not TOKEN.search(rest) and any(mark in sentence[-1:] + rest for mark in "!！~～")


def _assertions(answer: str) -> Iterator[str]:
    """Sentences other than headings, questions put to the user, and lines that only introduce the next."""
    found = sentences(answer)
    for number, sentence in enumerate(found, 1):
        ending = sentence.rstrip(" *")[-1:]
        introduces = number < len(found) and (ending in (":", "：") or sentence.startswith("#"))
        asks = ending in ("?", "？") and size(sentence) > 2 and not re.search(r"\d", sentence)
        if not introduces and not asks and (text := _bare(sentence)):
            yield text


def _bare(text: str) -> str:
    start = 0
    while (lead := _LEAD_IN.match(text, start)) and TOKEN.search(text, lead.end()):
        start = lead.end()
    end = len(text)
    while True:
        while end > start and text[end - 1] in _EDGE:
            end -= 1
        trailer = _TRAILER.search(text, max(start, end - _LONGEST_TRAILER), end)
        if trailer is None:
            return text[start:end] if TOKEN.search(text, start, end) else ""
        end = trailer.start()
