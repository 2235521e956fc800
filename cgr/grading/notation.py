"""Read the notation of an extracted answer: decoration, units, lists and plain numbers. Standard library only."""

import re
from fractions import Fraction
from typing import NamedTuple

_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_NUMERALS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
# Words that belong to a value, and so are neither prose nor a unit.
SYMBOL_WORDS = "|".join(_SCALES) + "|sqrt|pi|oo|exp|log|ln|sin|cos|tan|squared|cubed|factorial|percent"
SYMBOL_WORDS += "|halves|thirds|(?:four|fif|six|seven|eigh|nin|ten)ths"

_TEXT = r"\\(?:text(?:bf|rm|it|normal)?|mbox|math(?:rm|bf|it))\s*\{([^{}]*)\}"
_REWRITES = [
    (r"\\\\", r"\\\\ "),  # so that the end of a matrix row cannot be read as the start of a command
    (r",\\!\s*|\{,\}|(?<=\d)\\,(?=\d{3}\b)", ""),
    (r"(?<!\\)\\[,;:! ]|\\q?quad|~|\s", " "),
    (r"\\(?:left|right|displaystyle)(?![a-z])|\\[()\[\]]|\\?\$|[€£¥₹`\"]|^ *\*+|\*+[ .]*$", ""),
    (r"\^ ?\{? ?\\circ ?\}?|°|\\degree", " degrees "),
    (r"\\[dtc]frac", r"\\frac"),
    (r"\\frac ?(\d|\{\d+\}) ?(\d|\{\d+\})", lambda m: rf"\frac{{{m[1].strip('{}')}}}{{{m[2].strip('{}')}}}"),
    (_TEXT, r" \1 "),
    (r"(^|(?<=\d) ?|\\frac\{\d+\}\{\d+\})\{([A-Za-z(/][A-Za-z()/ -]*)\}", r"\1 \2 "),  # \text with its name lost
    (r"\\%|\bpercent\b", "%"),
    (r"\\approx|≈|\\equiv", "="),
    (r"(?:np\.\w+|Decimal)\('?([^()']*)'?\)", r"\1"),
    (r"(?:Fraction|Rational)\((-?\d+), ?(\d+)\)", r"\1/\2"),
    (r" +", " "),
    (r"^ ?(?:=|approximately|about|\([A-Ha-h]\)(?= -?[\d\\]))? ?|(?<!\.)\.? ?$", ""),
]
_GLYPHS = str.maketrans(
    {"−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "²": "^2", "³": "^3", "π": r"\pi ", "∞": r"\infty ", "√": "sqrt"}
    | {"±": r"\pm ", "≤": r"\le ", "≥": r"\ge ", "∪": r"\cup ", "½": " 1/2", "¼": " 1/4", "¾": " 3/4"}
)
_SHORT_UNIT = r"(?:[ckm]m|[km]g|ml|mL|ft|lbs?|oz|mph|hrs?|min|sq|yd|st|nd|rd|th)"
_UNIT_WORD = rf"(?!(?:{SYMBOL_WORDS}|or|and|not|[ap]m)\b)(?:{_SHORT_UNIT}|in|of|[a-z]{{3,}}+)"
_UNIT = re.compile(
    rf"(?<=[\d}})%a-z])(?:(?<=\d){_SHORT_UNIT}| ?/ ?[a-z]{{3,}}| {_UNIT_WORD}|(?<=\d)(?<!\^\d) [mgshl])\b"
    rf"(?: ?\^ ?\{{?[23]\}}?|[ ./-]++(?!(?:or|and|not)\b)[a-z]++)*+$",
    re.I,
)
_DECIMAL = r"(?:\d++\.?\d*+|\.\d++)"
_NUMBER = re.compile(
    r"(?P<sign>[-+]?) ?(?:"
    rf"(?:(?P<whole>\d+)(?: | ?(?=\\)))?(?:(?P<top>{_DECIMAL}) ?[/:] ?(?P<bottom>-?{_DECIMAL})"
    rf"|\\frac\{{(?P<over>-?{_DECIMAL})\}}\{{(?P<under>-?{_DECIMAL})\}})"
    r"|(?P<head>\d*\.\d*)\\overline\{(?P<cycle>\d+)\}"
    rf"|(?P<digits>{_DECIMAL})(?:(?:[eE]| ?(?:\\times|\\cdot|\*|x) ?10\^\{{?)(?P<power>[-+]?\d{{1,3}})\}}?)?"
    rf") ?(?P<scale>%|{'|'.join(_SCALES)})?"
)
_SEPARATOR = re.compile(r"[(\[{]|[)\]}]|(?P<cut>[,;] ?(?:(?:and|or)\b)?|\b(?:and|or)\b)")


class Number(NamedTuple):
    value: Fraction
    digits: str = ""  # the significant digits shown, if it is a decimal
    step: Fraction = Fraction(0)  # the value of the last of them
    percent: bool = False


def clean(text: str) -> str:
    """The answer without what is only presentation: delimiters, spacing, emphasis, currency, thousands separators."""
    text = text.translate(_GLYPHS)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    if not re.search(r"[(\[]", text) or re.search(r", |,0\d\d", text):  # (2,500) is a point
        text = re.sub(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})++(?!,?\d)", lambda m: m[0].replace(",", ""), text)
    text = re.sub(r"\\begin\{[pb]?matrix\}(.*?)\\end\{[pb]?matrix\}", _as_rows, text)
    first, space, rest = text.partition(" ")
    return f"{_NUMERALS.index(first.lower())}{space}{rest}" if first.lower() in _NUMERALS else text


def _as_rows(matrix: re.Match[str]) -> str:
    """A vector as a tuple, a matrix as a tuple of rows. MathCoder's golds end a row with one backslash."""
    rows = [row.strip() for row in re.split(r"\\\\|\\(?=[-\d])", matrix[1]) if row.strip()]
    return "(" + ", ".join(f"({row.replace('&', ',')})" if "&" in row else row for row in rows) + ")"


def without_unit(text: str) -> str:
    """`12 square feet` is 12, but `3z`, `2 pi` and `no solution` stay as they are."""
    unit = _UNIT.search(text)
    return text[: unit.start()] if unit and re.search(r"\d|\\pi", text[: unit.start()]) else text


def split(text: str) -> tuple[str, list[str]]:
    """The brackets around a list, if any, and its members. Anything else is a list of one."""
    if re.fullmatch(r"(?:-?[\d./]++ )++-?[\d./]++", text) and not number(text):
        return "()", text.split()  # how the Mathematics set writes a sorted sequence
    if wrapped := re.fullmatch(r"\\?([(\[{])(.*?)\\?([)\]}])", text):
        members = _members(wrapped[2])
        if members is not None:
            return wrapped[1] + wrapped[3], members
    return "", _members(text) or [text]


def _members(text: str) -> list[str] | None:
    """Cut at the separators outside all brackets; None if a bracket closes that never opened."""
    depth, start, members = 0, 0, []
    for token in _SEPARATOR.finditer(text):
        if not token["cut"]:
            depth += 1 if token[0] in "([{" else -1
            if depth < 0:
                return None
        elif depth == 0:
            members.append(text[start : token.start()])
            start = token.end()
    members.append(text[start:])
    plus_minus = re.compile(r"\\pm(?![a-z])")
    signed = (plus_minus.sub(sign, each) for each in members for sign in ("+-" if plus_minus.search(each) else "+"))
    return [member.strip() for member in signed if member.strip()]


def number(text: str) -> Number | None:
    """The exact value of an integer, decimal, fraction, ratio, mixed number or percentage."""
    if not (found := _NUMBER.fullmatch(text)):
        return None
    scale = Fraction(10) ** int(found["power"] or 0) * _SCALES.get(found["scale"], 1)
    digits, step = "", Fraction(0)
    if shown := found["digits"]:
        value = Fraction(shown)
        if places := len(shown.partition(".")[2]):
            digits, step = shown.replace(".", "").lstrip("0"), scale / 10**places
    elif cycle := found["cycle"]:
        places = len(found["head"].partition(".")[2])
        value = Fraction(f"0{found['head']}") + Fraction(int(cycle), (10 ** len(cycle) - 1) * 10**places)
    elif bottom := Fraction(found["bottom"] or found["under"]):
        value = int(found["whole"] or 0) + Fraction(found["top"] or found["over"]) / bottom
    else:
        return None
    return Number(value * scale * (-1 if found["sign"] == "-" else 1), digits, step, found["scale"] == "%")
