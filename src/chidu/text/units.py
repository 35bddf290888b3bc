"""Units of measure, and comparing two quantities."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

Bound = Literal["", "min", "max"]


class Unit(NamedTuple):
    kind: str
    size: float
    system: str = ""
    """Conversions within a system are exact; across systems, as from months to days, people round."""


UNSPECIFIED = "unspecified"
DAY = 86400.0
MONTH = DAY * 365 / 12

_NAMES = {
    Unit("time", 0.001): "毫秒 ms millisecond",
    Unit("time", 1): "秒 秒钟 second sec",
    Unit("time", 60): "分钟 minute min",
    Unit("time", 900): "刻钟",
    Unit("time", 3600): "小时 钟头 hour hr h",
    Unit("time", DAY): "天 日 工作日 自然日 day business_day working_day work_day workday calendar_day",
    Unit("time", 7 * DAY): "周 星期 礼拜 week",
    Unit("time", 14 * DAY): "fortnight",
    Unit("time", MONTH, "calendar"): "月 month",
    Unit("time", 3 * MONTH, "calendar"): "季度",
    Unit("time", 12 * MONTH, "calendar"): "年 岁 周岁 周年 year yr",
    Unit("time", 120 * MONTH, "calendar"): "decade",
    Unit("times", 1): "次 遍 回 趟 倍 time",
    Unit("percent", 1): "% 百分点 percent per_cent percentage_point",
    Unit("percent", 0.1): "‰",
    Unit("money:yuan", 1): "元 块 块钱 人民币 元人民币 ¥ yuan rmb cny",
    Unit("money:yuan", 0.1): "角 毛 毛钱",
    Unit("money:dollar", 1): "美元 美金 $ us$ dollar us_dollar usd",
    Unit("money:dollar", 0.01): "美分 cent",
    Unit("money:euro", 1): "欧元 € euro eur",
    Unit("money:pound", 1): "英镑 £ gbp",
    Unit("money:yen", 1): "日元 yen jpy",
    Unit("money:hkd", 1): "港元 港币 hk$ hkd",
    Unit("length", 1e-9): "纳米 nm nanometer nanometre",
    Unit("length", 0.001): "毫米 mm millimeter millimetre",
    Unit("length", 0.01): "厘米 公分 cm centimeter centimetre",
    Unit("length", 1): "米 m meter metre",
    Unit("length", 1000): "千米 公里 km kilometer kilometre",
    Unit("length", 0.0254, "imperial"): "英寸 寸 inch inches",
    Unit("length", 0.3048, "imperial"): "英尺 ft foot feet",
    Unit("length", 1609.344, "imperial"): "英里 mile",
    Unit("area", 1): "平方米 平米 m2 m^2 square_meter square_metre",
    Unit("area", 1e4): "公顷 hectare",
    Unit("area", 1e6): "平方公里 平方千米 km2 km^2 square_kilometer square_kilometre",
    Unit("mass", 0.001): "毫克 mg milligram",
    Unit("mass", 1): "克 g gram",
    Unit("mass", 500): "斤",
    Unit("mass", 1000): "千克 公斤 kg kilogram kilo",
    Unit("mass", 1e6): "吨 tonne ton",
    Unit("mass", 28.349523125, "imperial"): "盎司 oz ounce",
    Unit("mass", 453.59237, "imperial"): "磅 lb pound",
    Unit("volume", 0.001): "毫升 ml milliliter millilitre",
    Unit("volume", 1): "升 公升 l liter litre",
    Unit("volume", 1000): "立方米 m3 m^3",
    Unit("volume", 3.785411784, "imperial"): "加仑 gallon",
    Unit("speed", 1): "km/h kph",
    Unit("speed", 1.609344, "imperial"): "mph",
    Unit("data", 1e3, "kilo"): "kb kilobyte",
    Unit("data", 1e6, "mega"): "mb megabyte",
    Unit("data", 1e9, "giga"): "gb gigabyte",
    Unit("data", 1e12, "tera"): "tb terabyte",
    Unit("power", 1): "瓦 w watt",
    Unit("power", 1000): "千瓦 kw kilowatt",
    Unit("energy", 1): "千瓦时 度电 kwh",
    Unit("voltage", 1): "伏 伏特 v volt",
    Unit("charge", 1): "毫安时 毫安 mah",
    Unit("loudness", 1): "分贝 db decibel",
    Unit("hertz", 1): "赫兹 hz",
    Unit("hertz", 1e6): "mhz",
    Unit("hertz", 1e9): "ghz",
    Unit("degrees", 1, UNSPECIFIED): "度 ° degree",
    Unit("degrees", 1): "摄氏度 °c °_c degrees_celsius degrees_c",
    Unit("degrees", 5 / 9, "fahrenheit"): "华氏度 °f °_f degrees_fahrenheit degrees_f",
}
UNITS = {name.replace("_", " "): unit for unit, names in _NAMES.items() for name in names.split()}

ROUNDING = {"data": 0.025}
"""How far apart two values may be across systems. A gigabyte is 1,000 or 1,024 megabytes."""
USUAL_ROUNDING = 0.015

COUNTERS = "个位名人件台只条张本家种项份套部辆间层楼级颗片粒款类座所支枚瓶盒包杯场届章集页号档步轮笔封双门把根"
"""Chinese measure words. They show that the numeral before them is a number, and add nothing to it."""

PERIODS = {
    "hourly": 3600.0,
    "daily": DAY,
    "nightly": DAY,
    "天天": DAY,
    "weekly": 7 * DAY,
    "biweekly": 14 * DAY,
    "fortnightly": 14 * DAY,
    "monthly": MONTH,
    "quarterly": 3 * MONTH,
    "every quarter": 3 * MONTH,
    "per quarter": 3 * MONTH,
    "annually": 12 * MONTH,
    "yearly": 12 * MONTH,
}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


@dataclass(frozen=True, slots=True)
class Quantity:
    kind: str
    """What is measured: `time`, `money:yuan`, `year`, `code`...; `number` when no unit says."""
    value: float | str
    """In the kind's base unit."""
    text: str
    start: int
    end: int
    number: float | None = None
    """As written, to compare with a number whose unit is left unsaid."""
    system: str = ""
    also: float | None = None
    """A second measure of the same thing: the interval of "twice a year", the price left by a discount."""
    bound: Bound = ""
    ranged: bool = False
    """One end of a range."""
    recurring: bool = False
    weak: bool = False
    """Whether it is often left unsaid ("一个", the once in "weekly"), so it can conflict but is never missing."""

    def equals(self, other: "Quantity") -> bool:
        if self.kind != other.kind:
            if {self.kind, other.kind} == {"number", "percent"} and self._as_a_share() == other._as_a_share():
                return True
            return "number" in (self.kind, other.kind) and self.number is not None and self.number == other.number
        if isinstance(self.value, str) or isinstance(other.value, str):
            return self.value == other.value
        if UNSPECIFIED in (self.system, other.system):
            return self.number == other.number
        exact = self.system == other.system
        tolerance = 1e-12 if exact else ROUNDING.get(self.kind, USUAL_ROUNDING)
        if math.isclose(self.value, other.value, rel_tol=tolerance):
            return True
        if self.kind == "clock":  # Only an hour with no part of day has a second reading.
            return self.also == other.value or other.also == self.value
        return self.also is not None and other.also is not None and math.isclose(self.also, other.also)

    def rounds(self, other: "Quantity") -> bool:
        """Whether this is the other with fewer decimals, and within a hundredth of it."""
        if self.kind != other.kind or self.kind == "code" or not self.number or not other.number:
            return False
        same_unit = math.isclose(float(self.value) / self.number, float(other.value) / other.number)
        is_rounded = any(round(other.number, places) == self.number != other.number for places in range(6))
        return same_unit and is_rounded and abs(self.number / other.number - 1) < 0.01

    def _as_a_share(self) -> float:
        return round(float(self.value) / (100 if self.kind == "percent" else 1), 12)

    def rivals(self, other: "Quantity") -> bool:
        """Whether the other quantity is comparable with this one but says something different."""
        kinds = {self.kind.partition(":")[0], other.kind.partition(":")[0]}
        comparable = len(kinds) == 1 or (self.number is not None and self.number == other.number)
        return comparable and not self.equals(other)
