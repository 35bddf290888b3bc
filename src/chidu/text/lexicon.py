"""Tables of words that carry no content, that negate, or that say yes or no."""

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

OPEN_QUESTION = re.compile(r"(.)[不没]\1|[是能可]否|多[少久长]|几|怎|如何|什么|哪|^(?:关于|至于)")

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

_NO = "不(?:是的?|可以?|能|行|支持|需要|用|会|对|正确)?|没有|否|无|错误?|no|nope|never|false|incorrect"
_YES = "是的?|对的?|可以的?|能|行|支持|需要|会的?|有的?|正确|当然可以|没错|yes|yeah|yep|true|correct"
YES_OR_NO = re.compile(rf"\W*(?:(?P<no>{_NO})|{_YES})(?:\s*[,.。!;:—]|\s+-|\s*$)", re.I)
