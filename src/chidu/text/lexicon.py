"""Tables of words that carry no content, that negate, or that are each other's opposites."""

import re

_FUNCTION_WORDS = """
a an the this that these those it its they them their he him his she her we us our you your i me my there here
is are was were be been being am do does did done has have had having can could will would shall should may might
of in on at to for from by with as into onto about than then so such and or but if also too very just please
what which who whom whose when where why how many much some any s yes able
approximately around roughly typically usually generally currently
allowed permitted
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split()) | frozenset(
    "的了是在和与及或也都就还又且并而则之其该此这那个们我你您他她它吗呢吧啊呀么把被为于以可能请将等着得所有"
)
FUNCTION_PHRASES = re.compile(
    "什么时候|多长时间|为什么|什么|多少|多久|怎么样?|怎样|如何"
    "|哪[里儿些个种一位]?|何时|是否|能否|能够|允许|进行|一般|通常|大约|左右|[谁几]"
    r"|(?<=\0) ?[到至] ?(?=\0)|从 ?(?=\0)"
    r"|(?:[本该此]|这[款个])(?:产品|商品|设备|公司|店)|\bthis (?:product"
    r"|item|device)\b|\bhow (?:long|often|far|soon|old)\b"
)

LIGHT_WORDS = re.compile(
    "然而|另一方面|一方面|其中|主要|一定的?|一些|一种|一个|包括|例如|比如|因此|所以|因为|由于|同时|此外|另外|以及|通过|对于"
    "|非常|可能|需要|存在|具有|拥有|提供|方面|情况|已经|曾经|根据|作为|一共|采用|位于|这[些种样]|总的来说|分别"
    r"|\b(?:however|additionally|therefore|thus|overall|includ\w+|specific\w*|various|several|certain|different|other"
    r"|important|mention\w*|provid\w+|passages?|according|based|follow\w+|need|us(?:e[sd]?|ing)|while|because|due|like"
    r"|both|each|well|more|most|often|make|sure|ensure|help\w*|known|refers?|means?|example|steps?|through|all|when)\b"
)
"""Words that join and soften. A faithful summary adds many, so their absence from a source says little."""

NOT_NEGATING = re.compile(
    r"不[仅但过错同少断久管论锈然良]|[差对]不[多起]|(.)[不没]\1|无[线论限数锡理]|非[常洲]|除非|未来|没问题"
    r"|\bnot (?:only|just)\b|\bno (?:matter|problem|doubt)\b|\bno\. ?(?=\0)|\bor not\b"
)
NEGATING = re.compile(
    r"不(?:可以|能|得|支持|允许|予|准|会|是|提供|接受)?|没有?|无法?|[未非勿]|禁止|禁(?=用)|严禁|拒绝|避免|^\W*否\W*$"
    r"|\b(?:not|no|never|none|neither|nor|cannot|without|unable|non|[a-z]{2,6}n't|nothing|nobody|avoid"
    r"|prohibit(?:s|ed)?|forbid(?:s|den)?|banned|disallowed|exclude[sd]?)\b"
    r"|\b(?:un(?=available|supported|paid|suitable|safe|necessary|limited|opened|used)|in(?=eligible|valid|compatible)"
    r"|non(?=refundable|transferable|returnable))"
)

_COMPLEMENTS = """
免费|free 收费|付.?费|自费|有偿|fee|paid|charged
开启|打开|enable 关闭|disable
必须|强制|mandatory|required|must 可选|自愿|optional
室内|indoor 室外|户外|outdoor
线上|online 线下|offline
自动|automatic|automatically 手动|manual|manually
"""
_OPPOSITES = """
增加|上升|提高|增长|上涨|增大|加大|increase|raise|rise|rose 减少|下降|降低|下跌|减小|decrease|reduce|lower|fall|fell
之前|以前|[饭餐用]前|before 之后|以后|[饭餐用]后|after
高于|大于|higher|larger 低于|小于|smaller|lower
买家|买方|buyer 卖家|卖方|商家|seller
成功|succeed|won 失败|fail|lost
顺时针|clockwise 逆时针|counterclockwise|anticlockwise
左|left 右|right
变长|延长|longer 变短|缩短|shorter
加快|变快|faster 减慢|变慢|slower
批准|同意|approve|accept 驳回|否决|reject
北|north 南|south
东|east 西|west
热水|hot 冷水|cold
"""


def _pairs(table: str) -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    def word(choices: str) -> re.Pattern[str]:
        return re.compile(rf"(?<![a-z])(?:{choices})(?:s|e?d)?(?![a-z])")

    return [(word(one), word(other)) for one, other in map(str.split, table.strip().splitlines())]


COMPLEMENTS = _pairs(_COMPLEMENTS)
"""Opposites with nothing between them: to deny one is to affirm the other."""
OPPOSITES = COMPLEMENTS + _pairs(_OPPOSITES)
