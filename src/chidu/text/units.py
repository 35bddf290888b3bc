"""Tables of units, and of the words that name a quantity without a number."""

from typing import NamedTuple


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
