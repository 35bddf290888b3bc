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

NOT_NEGATING = re.compile(
    r"不[仅但过错同少断久管论锈然良]|[差对]不[多起]|(.)[不没]\1|无[线论限数锡理]|非[常洲]|除非|未来|没问题"
    r"|\bnot (?:only|just)\b|\bno (?:matter|problem|doubt)\b|\bno\. ?(?=\0)|\bor not\b"
)
NEGATING = re.compile(
    r"不(?:可以|能|得|支持|允许|予|准|会|是|提供|接受)?|没有?|无法?|[未非勿]|禁止|严禁|拒绝|避免|^\W*否\W*$"
    r"|\b(?:not|no|never|none|neither|nor|cannot|without|unable|non|[a-z]{2,6}n't|nothing|nobody|avoid"
    r"|prohibit(?:s|ed)?|forbid(?:s|den)?|banned|disallowed|exclude[sd]?)\b"
    r"|\b(?:un(?=available|supported|paid|suitable|safe|necessary|limited|opened|used)|in(?=eligible|valid|compatible)"
    r"|non(?=refundable|transferable|returnable))"
)

_OPPOSITES = """
免费|free 收费|付费|自费|有偿|fee|paid|charged
增加|上升|提高|增长|上涨|increase|rise|rose 减少|下降|降低|下跌|decrease|reduce|fall|fell
开启|打开|enable 关闭|disable
必须|强制|mandatory|required|must 可选|自愿|optional
之前|以前|[饭餐用]前|before 之后|以后|[饭餐用]后|after
高于|大于|higher|larger 低于|小于|lower|smaller
室内|indoor 室外|户外|outdoor
线上|online 线下|offline
自动|automatic|automatically 手动|manual|manually
买家|买方|buyer 卖家|卖方|商家|seller
成功|succeed|won 失败|fail|lost
顺时针|clockwise 逆时针|counterclockwise|anticlockwise
左|left 右|right
热水|hot 冷水|cold
"""
OPPOSITES = [
    (re.compile(rf"(?<![a-z])(?:{one})(?:s|e?d)?(?![a-z])"), re.compile(rf"(?<![a-z])(?:{other})(?:s|e?d)?(?![a-z])"))
    for one, other in map(str.split, _OPPOSITES.strip().splitlines())
]
