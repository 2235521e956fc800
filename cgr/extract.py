"""Read the option that a reply commits to, or say why there is none. docs/extraction.md lists the rules.

Every pattern either starts at a keyword or looks at a bounded stretch of text, so time is linear in the reply.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

Options = Mapping[str, str]


class Reading(NamedTuple):
    """An option id and the rule that found it, or None and the reason."""

    answer: str | None
    rule: str


_THINK = r"(?:think|thinking|thought|reasoning)"
_THINK_TAG = re.compile(rf"<(/?){_THINK}>|\[(/?)THINK\]", re.I)
_NEXT_QUESTION = re.compile(r"\n[ #*]{0,6}(?:(?:Next |New )?Question|Q|Problem) ?\d{0,3}\**:")

# A label is an option id in any decoration: (B), **B**, $\text{B}$, <b>B</b>, "B", option B.
_OPEN = r"(?:</?[a-z]{2,9}>|<b>(?=.{1,3}</)|\\[a-z]{2,9} ?\{|\\[(\[]|[\s*_`$\"'“‘(\[{<#>]){0,16}+"
_CLOSE = r"(?:</[a-zA-Z]{1,9}>|\\[)\]]|[*_`$\"'”’)\]}>]){0,12}+"
_LABEL = re.compile(
    rf"{_OPEN}(?P<noun>(?i:(?:the )?(?:option|choice|letter))\b:?{_OPEN})?(?P<id>[A-Za-z]|\d\d?)"
    rf"(?![^\W_]|['’_-]\w|[.,]\d|\.[a-z]\.)(?P<close>{_CLOSE})(?P<stop>(?:[.:]| [-–—](?= [^\d]))?){_CLOSE} *+"
)
_LINE_LABEL = re.compile(r"\n[ *(-]{0,6}([A-Z]|\d\d?)(?:[.):](?!\d)|$)", re.M)
_JOINER = re.compile(r"[ )*]{0,3}(?:[,;/&]? ?(?:and/or|or|and)\b(?: maybe| possibly| perhaps)?|[,;/&])?")
_REASON = r"(?:because|since|as|which|given|due|based|for|but|so|though|although|with|if|is|was|would|seems|and|or)\b"
_AFTER_LETTER = re.compile(rf"[\n,;!(—–]|$|{_REASON}")
_FORMULA = re.compile(r"[=^+×/*<>≈%°\\] ?[\w(\\]|[=%°]|- ?\d")
_DENIED = re.compile(r"[ ,:*(-]{0,4}(?:(?:this |that )?(?:is|are) ?)?(?:incorrect|wrong|(?<=is )not\b|n't|cannot be)")

# Cues are matched in lower-cased text. What they introduce follows them, except for a verdict, which comes after.
_VERB = r"(?:is|are|was|(?:would|should|must|will|(?:seems|appears|has) to) be|becomes)\b"
_ASIDE = r"(?: (?:to|for|of|from|among|in|here|that|which|based)\b[^\n.:]{0,90}?|, \w{2,9},)?"
_IS = rf"(?:{_ASIDE}[ *]{{1,3}}{_VERB}|[ *\"']{{0,3}}[:=]| [-–—] )"
_CUE = re.compile(
    rf"answer(?:s|[ _](?:choice|option|letter))?(?:{_IS}|>|\**(?=\n| \())|boxed ?(?=\{{)|####(?= \w{{1,2}}$)"
    rf"|c(?:orrect|losest) (?:option|choice|letter|statement|one|response|value|match){_IS}|closest{_IS}"
    rf"|best (?:option|choice|match|fit|response){_IS}|final (?:option|choice){_IS}|my choice{_IS}"
    r"|choice\": ?|option\": ?|letter\": ?"
    r"|i(?:'d|'ll| would| will)? (?:choose|pick|select|go with|say)\b|we (?:choose|pick|select)(?= option| \()"
    r"|(?:actually|wait|no|think|believe|so),? it(?:'s| is| must be| should be)\b"
)
_VERDICT = re.compile(
    r" (?:is|would be|seems to be|as|(?<=\) )) ?(?:the )?(?:most \w{4,12}|correct|right|best|closest|(?=answer))"
    r"( ?(?:answer|choice|option|one))?\b(?! angle| that| in | when)"
)
_FILLER = re.compile(
    r"(?:[\s:,*]{0,6}(?:therefore|thus|then|clearly|most likely|likely|probably|definitely|actually|indeed|simply"
    r"|approximately|about|roughly)\b,?){0,2}(?:[ *]{0,3}:)?",
    re.I,
)
_UNMEANT = re.compile(
    r"\b(?:(?:if|whether|unless|suppose|assume|assuming|(?:not|n't) (?:think|believe|say|mean))(?: that)?"
    r"(?: the)?(?: correct| right)? |(?:wrong|incorrect|tempting|previous|possible|other) (?:\w+ )?|in)$"
)
_REFUSAL = re.compile(
    r"[\s(*\"]{0,6}(?:none\b|neither\b|all of the\b|not (?:\w+ )?(?:listed|given|provided|among|in|one of|avail))", re.I
)
_TURN = re.compile(r"\b(?:therefore|thus|hence|so|actually|wait|instead)\b", re.I)
_DOUBT = re.compile(
    r"\b(?:not|no|never|cannot|neither|none|incorrect|wrong|false|unlikely|except|if|whether|either|unless|unlike"
    r"|eliminat\w+|exclud\w+|rul\w+ out|impossible|without)\b|n't|\?",
    re.I,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)\s+|\n\s*")
_MENTION = re.compile(r"\b(?i:option|choice) [(*]{0,3}([A-Z]|\d\d?)\b|(?<![\w)])\(([A-Z])\)|\*\*([A-Z])(?:\*\*|[.)])")
_ENDS_IN_LABEL = re.compile(r"(?:\b(?:is|be|therefore|thus|hence|so),?:?|:) [(*$]{0,3}([A-Z])[)*$.]{0,4}$", re.I)

_MARKUP = re.compile(r"\\(?:text\w*|math\w+|left|right|boxed|[,;! ()\[\]])|(?<=\d),(?=\d{3}\b)|</\w+>|[$`\"“”~{}]|\*\*")
_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]{1,40})\}\{([^{}]{1,40})\}")
_TOKEN = re.compile(r"\d+(?:\.\d+)?|(?<![\w.])\.\d+|[^\W\d_]+|[^\s\\_]|\n")
_NUMBER = re.compile(r"(?:- )?\d[\d.]*(?= |$)")
_RATIO = re.compile(r"\b(\d{1,9}) / ([1-9]\d{0,8})\b(?!\.)")
_COMPLETE = re.compile(
    rf" ?$| [.;:!\n]| (?:, )?(?!and|or|is|was|for|with){_REASON}| \( [a-zA-Z]| ,(?! \S+ (?:,|or|and))"
)
_SPELLING = dict(zip("zero one two three four five six seven eight nine ten".split(), map(str, range(11)), strict=True))  # noqa: SIM905
_SPELLING |= {"−": "-", "times": "x", "×": "x", "percent": "%", "’": "'", "meters": "m", "metres": "m", "seconds": "s"}


def extract_answer(text: str | None, options: Options) -> str | None:
    """The id of the option that `text` commits to, or None. `options` maps id to text."""
    return read_choice(text or "", options).answer


def visible(text: str) -> str:
    """The text without its thinking. A template may have opened the block, and a token limit may leave it open."""
    kept: list[str] = []
    start: int | None = 0
    for tag in _THINK_TAG.finditer(text) if "<" in text or "THINK]" in text else ():
        if tag[1] or tag[2]:
            if start is not None:
                kept.clear()
            start = tag.end()
        elif start is not None:
            kept.append(text[start : tag.start()])
            start = None
    return "".join(kept) + ("" if start is None else text[start:])


def read_choice(text: str, options: Options, cut_off: bool = False) -> Reading:
    """Read a reply. `cut_off` says that it stopped at the token limit, so its last words may be half written."""
    text = visible(text).strip()
    if text in options and not (cut_off and text.isdigit()):
        return Reading(text, "opening_label")
    if not text:
        return Reading(None, "empty")
    if cut_off and not re.search(r"(?:\b[A-Z]|[)}*>!]|\D\.)$", text[-2:]):
        text += "…"  # No value or word counts as complete before this mark.
    if question := _NEXT_QUESTION.search(text):
        before = _read(text[: question.start()].strip(), options)
        restated = text[: question.start()].rstrip().endswith(":") or all(v in text for v in options.values())
        if before.answer or not restated:
            return before
    return _read(text, options)


def _read(text: str, options: Options) -> Reading:
    if (
        text.startswith(("Question", "Q:"))
        and _LINE_LABEL.search(text)
        and not any(v in text for v in options.values())
    ):
        return Reading(None, "other_question")
    lower = text.replace("İ", "I").lower()  # The one character whose lower case is longer.
    stated, position = _stated(text, lower, options)
    verdict = _verdict(text, lower, position, options, firm=True)
    if reading := verdict or stated:
        return reading
    opening = _claim(text, 0, options, "opening")
    if opening and opening.answer:
        return opening
    return _verdict(text, lower, 0, options, firm=False) or _conclusion(text, options, opening)


def _stated(text: str, lower: str, options: Options) -> tuple[Reading | None, int]:
    """The last commitment that a cue such as "the answer is" introduces, and where it stands."""
    for cue in reversed(list(_CUE.finditer(lower))):
        start = _skip(_FILLER, text, cue.end())
        reading = _claim(text, start, options, "stated")
        if not reading and _REFUSAL.match(text, start):
            reading = Reading(None, "refused")
        if reading and reading.rule != "list" and not _UNMEANT.search(lower, max(0, cue.start() - 40), cue.start()):
            return reading, start
    return None, 0


def _verdict(text: str, lower: str, start: int, options: Options, firm: bool) -> Reading | None:
    """The option before "is the correct answer" (firm: the last wins) or "is correct" (it must be the only one)."""
    found = []
    for cue in _VERDICT.finditer(lower, start):
        before = _SENTENCE_END.split(text[max(0, cue.start() - 200) : cue.start()])[-1]
        if (firm and not cue[1] and not _TURN.search(before)) or text.startswith("?", cue.end()):
            continue
        clause = re.split(r"[,;] (?=\D)|\b(?:so|but|that|think|believe|making) ", before)[-1].lstrip("- ")
        if reading := _claim(clause, 0, options, "verdict"):
            found.append(reading)
    if not firm and len({reading.answer for reading in found}) > 1:
        return Reading(None, "several")
    return found[-1] if found else None


def _claim(text: str, start: int, options: Options, place: str) -> Reading | None:
    """The option named right at `start`, by its label or by its text. None if the words there name nothing."""
    label = _LABEL.match(text, start)
    key = label and _key(label["id"], options)
    end = label.end() if label else start
    own = _own_text(text, end, options[key]) if key else 0
    alone = label and text[end : end + 1] in ("", "\n")
    # An option's text may itself begin like a label: "A marsh", "I and II", "C. elegans".
    if not (key and (own or alone)) and (named := _named(text, start, options)):
        if not (key and len(_plain(options[named])) <= 2):
            return Reading(named, f"{place}_text")
    if not label or not (own or _is_label(label, text, place)) or text.startswith("?", end + own):
        return None
    if not key:
        return Reading(None, "not_an_option") if label["id"].isupper() else None
    if _DENIED.match(text, end + own):
        return None
    if _joined(text, end + own, key, options, loose=bool(own) or not label["stop"]):
        return Reading(None, "several")
    if (place == "opening" or own or "\n" in label[0]) and _listed(text, label, key, options, place):
        return Reading(None, "list")
    if (
        not own
        and not alone
        and (other := _named(text, end, options))
        and _plain(options[other]) != _plain(options[key])
    ):
        return Reading(None, "conflict")
    return Reading(key, f"{place}_label")


def _is_label(label: re.Match[str], text: str, place: str) -> bool:
    """Tell a label from the article "A", the pronoun "I", a variable, a number and the part "(a)" of a question."""
    name, end = label["id"], label.end()
    marked = label["close"] or label["stop"] or label["noun"]
    if name.islower() or name.isdigit():
        closed = re.match(r"$|\n|[,;!]\D|because|since", text[end : end + 8])
        return bool(closed or (place == "stated" and (label["noun"] or label["stop"] == ".")))
    if marked:
        return not text.startswith("=", end) and (
            place != "opening" or not text[end : end + 1].islower() or not label["noun"]
        )
    if place == "opening":
        return (
            bool(re.match(r"$|[\n,!(/]|because|since|or |and ", text[end : end + 8]))
            and text[end - 1 : end + 1] != name + "("
        )
    if name in "AI" or place == "verdict":
        return bool(_AFTER_LETTER.match(text, end)) and not (name == "I" and re.match("w[ao]", text[end : end + 2]))
    return not _FORMULA.match(text, end) or bool(re.match(r"/[A-Z]\b", text[end : end + 3]))


def _joined(text: str, start: int, key: str, options: Options, loose: bool) -> bool:
    """Whether another option's label comes next on the line, as in "A or B" and "(A) salt (B) sand"."""
    aside = re.match(r"\([^()\n]{2,80}\)", text[start : start + 82])
    start += aside.end() if aside else 0
    joiner = text[start : _skip(_JOINER, text, start)]
    label = _LABEL.match(text, start + len(joiner))
    if not label or "\n" in label[0] or label["id"] == key or label["id"] not in options:
        return False
    end = label.end() + (own := _own_text(text, label.end(), options[label["id"]]))
    if re.match(r" ?(?:is|are|was|would|does)", text[end : end + 6]):
        return False
    closed = re.match(r"$|[\n,.…]|or |and ", text[end : end + 4])
    return bool(own or (loose and closed) or ("or" in joiner and label["id"] not in "AI"))


def _listed(text: str, label: re.Match[str], key: str, options: Options, place: str) -> bool:
    """Whether the label only begins a list of options, which the lines after it go on with."""
    following = _LINE_LABEL.search(text, label.end(), label.end() + 1000)
    if not following or following[1] not in options:
        return False
    ids, between = list(options), text[label.end() : following.start()].strip()
    if ids.index(following[1]) <= ids.index(key) or re.search(r"\n.{0,40}(?:Expla|Reason|other|wrong|incorr)", between):
        return False
    if place == "opening" or "\n" in label[0]:
        return True
    return "\n" not in between and not text[: following.start()].endswith("\n", following.start() - 1)


def _conclusion(text: str, options: Options, opening: Reading | None) -> Reading:
    """With no cue to go by: the one option that the closing sentence names, or the first of a short reply."""
    nothing = opening or Reading(None, "no_commitment")
    tail = text[-1000:]
    sentences = _SENTENCE_END.split(tail)
    last = sentences[-1]
    listed = {key for key in _LINE_LABEL.findall("\n" + tail) if key in options}
    if (len(listed) > 1 or opening) and _LINE_LABEL.match("\n" + tail.rpartition("\n")[2]):
        spaced = re.search(r"\n\n.+$", tail) and not re.search(r"(?:^|\n\n)\W*\w[.):].*\n\n.+$", tail)
        if not spaced:
            return opening or Reading(None, "list")
    if "\n" in tail and (label := _LABEL.match(line := tail.rpartition("\n")[2])) and label["id"] in options:
        if len(line.rstrip(".*")) <= label.end() + _own_text(line, label.end(), options[label["id"]]):
            return Reading(label["id"], "closing_label")
    short = len(text) < 400
    finished = last.rstrip('*$)"').endswith((".", "!")) or (short and len(sentences) == 1 and last[-1:] != "…")
    if finished and (reading := _sentence(last, options)):
        return reading
    if short and len(sentences) > 1 and not opening and len(_texts_in(text, options)) == 1:
        reading = _sentence(sentences[0], options)
        if reading and not _NUMBER.match(_plain(options[reading.answer or ""])) and not _DOUBT.search(text):
            return reading
    return nothing


def _sentence(sentence: str, options: Options) -> Reading | None:
    """The only option that a sentence asserts. A number must end it, or any step of a calculation would count."""
    labels = {"".join(groups) for groups in _MENTION.findall(sentence)} | set(_ENDS_IN_LABEL.findall(sentence))
    texts = _texts_in(sentence, options)
    keys = (labels & options.keys()) or texts
    if len(keys) != 1:
        return None
    (key,) = keys
    plain, option = _plain(sentence).lower(), _plain(options[key]).lower()
    if _DOUBT.search(plain.replace(option, "").replace(" ' ", "'")):
        return None
    if key in labels:
        return Reading(key, "sentence_label")
    if _NUMBER.match(option) and not re.search(
        rf"(?:^|is|are|be|was|of|[a-z]|[=≈:]) {re.escape(option)}(?: [a-z]+)?$", plain
    ):
        return None
    return Reading(key, "sentence_text")


def _texts_in(text: str, options: Options) -> set[str]:
    """The options whose text occurs, other than inside a longer option's."""
    plain, found = f" {_plain(text)} ", set()
    forms = {key: _plain(option) for key, option in options.items()}
    folded = [form.lower() for form in forms.values()]
    for key, form in sorted(forms.items(), key=lambda pair: -len(pair[1])):
        exact = folded.count(form.lower()) > 1 or len(form) < 3
        at = (plain if exact else plain.lower()).find(f" {form if exact else form.lower()} ")
        if form and at >= 0:
            found |= {other for other in forms if forms[other] == form}
            plain = re.sub(f"(?<= ){re.escape(form)}(?= )", "…", plain, flags=0 if exact else re.I)
    return found


def _named(text: str, start: int, options: Options) -> str | None:
    """The option whose text or value stands whole at `start`. The longest wins, and a tie names nothing."""
    claim = _plain(
        text[start : start + 60 + 2 * max(map(len, options.values()), default=0)].lstrip(
            " \n:-*" if text.startswith(("- ", ":"), start) else " \n*"
        )
    )
    forms = [(key, form) for key, option in options.items() if (form := _plain(option))]
    decimals = _RATIO.sub(lambda ratio: _token(f"{int(ratio[1]) / int(ratio[2]):.3f}"), claim)
    for said, fold in (claim, str), (claim.lower(), str.lower), (decimals, str):
        found = [
            (len(form), key) for key, form in forms if said.startswith(fold(form)) and _COMPLETE.match(said, len(form))
        ]
        if found:
            found.sort(reverse=True)
            return found[0][1] if len(found) == 1 or found[0][0] > found[1][0] else None
    if not (number := _NUMBER.match(claim)):
        return None
    # One side may leave out the unit: "60" for "60 m", or "60 m" for "60".
    same = [(key, form[number.end() :]) for key, form in forms if f"{form} ".startswith(f"{number[0]} ")]
    if len(same) != 1:
        return None
    key, unit = same[0]
    if unit:
        return (
            key if _COMPLETE.match(claim, number.end()) and not re.search(r"(?<!\^ )(?<!\^ - )\d|x 10", unit) else None
        )
    unit_said = re.match(r" (?!or |and |to |x |pi|[mb]illion|thousand)[^\W\d]+(?: / \w+)?", claim[number.end() :])
    return key if unit_said and _COMPLETE.match(claim, number.end() + unit_said.end()) else None


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    """Words, numbers and symbols with a space between them, free of markup, articles and the final stop."""
    text = _MARKUP.sub("", _FRACTION.sub(r"\1/\2", unicodedata.normalize("NFC", text)))
    tokens = [_token(token) for token in _TOKEN.findall(text.strip().rstrip("."))]
    if (
        len(tokens) > 1
        and tokens[0].lower() in ("a", "an", "the")
        and tokens[1].isalpha()
        and tokens[1] not in ("and", "or")
    ):
        del tokens[0]
    return " ".join(tokens)


def _token(token: str) -> str:
    if "." in token and token != ".":
        whole, _, decimals = token.partition(".")
        return f"{whole or 0}.{decimals}".rstrip("0").rstrip(".")
    return _SPELLING.get(token.lower(), token)


def _key(name: str, options: Options) -> str | None:
    return name if name in options else name.swapcase() if name.swapcase() in options else None


def _own_text(text: str, start: int, option: str) -> int:
    """The length of the option's text if it stands at `start` just as it is written, else 0."""
    option = option.strip().rstrip(".")
    end = start + len(option)
    return (
        len(option)
        if text.startswith(option, start) and not re.match(r"\w|\.\d| \w+[.\n]?$", text[end : end + 2])
        else 0
    )


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
