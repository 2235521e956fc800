"""Read the option that a reply commits to, or say why there is none. docs/extraction.md lists the rules.

Every pattern either starts at a keyword or looks at a bounded stretch of text, so time is linear in the reply.
"""

import re
from collections import deque

from cgr.extract import other_languages
from cgr.extract.labels import LINE_LABEL, MAX_CUES, SENTENCE_END, Reading, claim_at, end_of
from cgr.extract.languages import languages_in, plain_width
from cgr.extract.option_text import Options, texts_in
from cgr.extract.sentences import DOUBT, FILLER, conclusion
from cgr.extract.suppositions import without_suppositions
from cgr.extract.wrappers import unwrap

_NEXT_QUESTION = re.compile(r"\n[ #*]{0,6}(?:(?:Next |New )?Question|Q|Problem) ?\d{0,3}\**:")
_ANSWER_LINES = re.compile(r"\n(?:(?:Answer: |(?:Answer: )?The answer is )\(?[A-Z]\)?\.? *(?:\n+|$)){3,}")

# Cues and verdicts are matched in lower-cased text. A cue comes before the option, and a verdict after it.
_ASIDE = r"(?: (?:to|for|of|from|among|in|here|that|which|based)\b[^\n.:]{0,90}?|, \w{2,9},)?"
_VERB = r"(?:is|are|was|(?:would|should|must|will|(?:seems|appears|has) to) be)\b"
_IS = rf"(?:{_ASIDE}[ *]{{1,3}}{_VERB}|[ *\"']{{0,3}}[:=]| [-–—] )"
_CUE = re.compile(
    rf"answer(?:s?[ _](?:choice|option|letter))?(?:{_IS}|s are|'s|>|\]|\**(?=\n))|boxed ?(?=\{{)"
    rf"|[ \n*](?:correct|right|best|closest|final|my) (?:option|choice|letter|statement|one|response|value|match){_IS}"
    rf"|closest(?:{_IS}| to(?= \(\w\)| option))|choice[\"']:|option[\"']:|letter[\"']:|\ncorrect:"
    r"| (?:i|we)(?:'d|'ll|'m| would| will)? (?:choose|pick|select|go(?:ing)? with|say|think|believe)\b"
    r"| (?:actually|wait|no|think|believe),? it(?:'s| is| must be| should be)\b"
)
_VERDICT = re.compile(
    r" (?:(?:is|would be|seems to be) (?:the |my )?(?:most \w{4,12}|correct|right|best|closest|final|(?=answer))"
    r"|[-–] correct|the (?:correct|best)(?= answer| choice))"
    r"(?:(?P<noun> ?(?:answer|choice|option))\b|(?= ?(?:[^\w ]|$|because|since|as |and |one\b)))"
)
# Words before a cue that make it someone else's answer, or no answer.
_UNMEANT = re.compile(
    r"\b(?:(?:if|whether|unless|suppose|assume|assuming|\w*n[o']t (?:think|believe|say|mean)"
    r"|(?:many|some|students|people|others|might|may|mistakenly|wrongly) (?:think|believe|say|assume))"
    r"(?: that)?(?: the)?(?: correct)?|wrong|incorrect|tempting|previous|possible|other|exact) ?$"
)
_REFUSAL = re.compile(
    r"[\s(*]{0,6}(?:none|neither|all of|not (?:listed|given|provided|among|in|one|available))\b", re.I
)


def extract_answer(text: str | None, options: Options) -> str | None:
    """The id of the option that `text` commits to, or None. `options` maps id to text."""
    return read_choice(text or "", options).answer


def read_choice(text: str, options: Options, cut_off: bool = False) -> Reading:
    """Read a reply. `cut_off` says that it stopped at the token limit, so its last words may be half written."""
    text, cut_off = unwrap(text, cut_off)
    text = plain_width(text).strip()
    if not text:
        return Reading(None, "empty")
    if cut_off and not re.search(r"(?:(?<![A-Za-z\d])[A-Z]|[)}*>!。]|\D\.)$", text[-2:]):
        text += "…"  # No word or value counts as whole before this mark.
    if text in options:
        return Reading(text, "opening_label")
    # Base models go on to answer questions that nobody asked.
    sheet = _ANSWER_LINES.search("\n" + text)
    if sheet and len(set(re.findall(r"\b[A-Z]\b", sheet[0]))) > 2:
        text = text[: sheet.start()].strip()
    if question := _NEXT_QUESTION.search("\n" + text):
        before = text[: question.start()].strip()
        reading = _read(before, options)
        if reading.answer:
            return reading
        # A question that has our options is ours, repeated, and the answer may follow it.
        posed = LINE_LABEL.search(text, question.end()) or (before and not before.endswith(":"))
        if posed and len(texts_in(text[question.start() : question.end() + 5000], options)) < 2:
            return reading
    return _read(text, options)


def _read(text: str, options: Options) -> Reading:
    """An answer given on a condition counts only if the reply commits to none outright."""
    factual, unconditional = without_suppositions(text)
    reading = _first_rule(unconditional, options)
    if factual == unconditional or (reading.answer and reading.rule != "sentence_text"):
        return reading
    return _first_rule(factual, options)


def _first_rule(text: str, options: Options) -> Reading:
    """Try the rules from the most explicit to the least."""
    # The prefix lets a pattern start at the space before a word, which is far quicker than at a word boundary.
    text = " " + text.replace("İ", "I")  # The one character whose lower case is longer.
    lower = text.lower()
    stated, position = _stated(text, lower, options)
    languages = languages_in(lower)
    for language in languages:
        found = other_languages.stated(text, lower, options, language)
        if found and (not stated or found[1] > position):
            stated, position = found
    reading = _verdict(text, lower, position, options, firm=True) or stated
    if reading:
        return reading
    opening = claim_at(text, 1, options, "opening")
    if opening and opening.answer:
        return opening
    for language in languages:
        if reading := other_languages.called_correct(text, lower, options, language):
            return reading
    return _verdict(text, lower, 0, options, firm=False) or opening or conclusion(text[1:], options)


def _stated(text: str, lower: str, options: Options) -> tuple[Reading | None, int]:
    """The last commitment that a cue such as "the answer is" introduces, and where it stands."""
    for cue in reversed(deque(_CUE.finditer(lower), MAX_CUES)):
        if _UNMEANT.search(lower, max(0, cue.start() - 40), cue.start()):
            continue
        start = end_of(FILLER, text, cue.end())
        reading = claim_at(text, start, options, "stated")
        if reading and reading.rule != "list":
            return reading, start
        if _REFUSAL.match(text, start):
            return Reading(None, "refused"), start
    return None, 0


def _verdict(text: str, lower: str, start: int, options: Options, firm: bool) -> Reading | None:
    """The option before "is the correct answer" (firm: the last wins) or "is correct" (it must be the only one)."""
    found = []
    for cue in deque(_VERDICT.finditer(lower, start), MAX_CUES):
        line = text[max(1, cue.start() - 200) : cue.start()].rpartition("\n")[2]
        sentence = SENTENCE_END.split(line)[-1]
        settles = cue["noun"] or re.search(r"\b(?:Therefore|Thus|Hence|So|[Aa]ctually|Wait)\b", sentence)
        if (firm and not settles) or text.startswith("?", cue.end()):
            continue
        *earlier, clause = re.split(r"[,;] (?=\D)|\b(?:[Ss]o|but|think|believe|making) (?:that )?", sentence)
        if earlier and DOUBT.search(earlier[-1][-12:]):
            continue
        if reading := claim_at(clause, 0, options, "verdict"):
            found.append(reading)
    if not firm and len({reading.answer for reading in found}) > 1:
        return Reading(None, "several")
    return found[-1] if found else None
