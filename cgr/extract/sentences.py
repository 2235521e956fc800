"""Read a reply that has no cue such as "the answer is", by the one option that it asserts."""

import re
from collections import deque

from cgr.extract.labels import LINE_LABEL, MAX_CUES, SENTENCE_END, Reading, claim_at, end_of
from cgr.extract.languages import LANGUAGES
from cgr.extract.option_text import NUMBER, Options, named_at, own_text_length, plain, texts_in

FILLER = re.compile(
    r"(?:[\s:,*]{0,6}(?:therefore|thus|then|clearly|most likely|likely|probably|definitely|actually|indeed|simply"
    r"|approximately|about|not [^\n.]{1,40}?(?: but(?: rather)?|[,;] it(?:'s| is)))\b,?){0,2}(?:[ *]{0,3}:)?",
    re.I,
)
DOUBT = re.compile(
    r"\b(?:not|no|never|cannot|neither|none|incorrect|wrong|false|unlikely|except|if|whether|either|unless|unlike"
    r"|eliminat\w+|exclud\w+|rul\w+ out|impossible|without|than|let|consider|check|maybe|might|could|doubt)\b"
    r"|n ?' ?t\b|\?",
    re.I,
)
_MENTION = re.compile(
    r"(?:\b(?i:option|choice) |(?<![\w)])\(|\*\*| (?=[A-Z]\)))([A-Z])\b(?! =| says| states| suggests)"
)
_ENDS_IN_LABEL = re.compile(
    r"(?:\b(?i:is|be|it's|therefore|thus|hence|so|yes|as(?= \()),?|:) [(*$]{0,3}([A-Z])[)*$.]{0,4}$"
)
_BOLD_LABEL = re.compile(r" (?:is|are|be):?\s{1,2}(?:option )?(?=\*\*(?:[Oo]ption )?\(?[A-Z][.):*])")
_LABEL_AFTER_IS = re.compile(r" (?:is|are|be):? (?:[Oo]ption )?\(?([A-Z])[.):] ")
_NOT_AN_ANSWER = re.compile(
    r"\b(?:if|whether|unless|either|think|sure|say|another|other|first|next|wrong|incorrect|tempting|eliminat\w+"
    r"|exclud\w+|rul\w+ out|might|may|could|not (?:correct|right|the answer))\b",
    re.I,
)
_TAKEN_BACK = re.compile(r"\b(?:wait|actually|second thought|tempting|(?:wrong|incorrect) (?:answer|option))\b", re.I)
# "So the bird that cannot fly is the emu (B)" has its "cannot" from the question.
_NEGATIVE_SUBJECT = re.compile(
    r"(?:[^,]{1,40}, )?(?P<subject>[Tt]he (?:\w+ ){1,3}(?:that|which) (?:(?:is|are|does|do) ?n[o']t|cannot) [^,]+) "
    r"(?:is|are) (?P<named>[^,]+?)(?: \((?:[Oo]ption )?(?P<label>[A-Z])\))?\."
)
_OTHER_OPTIONS = re.compile(
    r"\n[\W\d]{0,8}(?:(?:here(?:'s| is) )?why (?:not )?(?:the )?other|(?:the )?(?:other|incorrect|wrong) "
    r"(?:options|choices|answers))",
    re.I,
)
_TURN = re.compile(r"\b(?:but|however|wait|not (?:an option|listed|among|correct|right))\b", re.I)
# "The likeliest fault if a pump starts to hum is the bearing" has its "if" from the question.
_IF_IN_SUBJECT = re.compile(
    r"(?!.*\b(?:answer|option|choice)\b)(?:most|least|\w+est|\w+(?: \w+)? that) [^,]* if(?: [^ ,]+){3,} "
    r"(?:is|are) (?:the |an? |\w [.)] )?"
)
_ENGLISH = re.compile(r"\b(?:the|is|are|of|and|to|it|has|have)\b", re.I)
# A sentence's main clause stands after its purpose or premise, and before its reason.
_PREMISE = re.compile(r"(?:To|Since|Because|Given|Based on|As)\b[^,]*, (?=\D)")
_REASON_CLAUSE = re.compile(r",? (?:because|since) |, (?:as|which) | as it ")


def conclusion(text: str, options: Options) -> Reading:
    """The option that the reply asserts. A closing review of the other options is no part of that."""
    review = _OTHER_OPTIONS.search(text)
    if review:
        text = text[: review.start()].rstrip()
    reading = _last_sentence(text, options)
    if not (reading and reading.rule.endswith("_label")):
        reading = _in_bold(text, options) or reading or _answer_then_explanation(text, options)
    reading = (
        reading
        or _closes_with_label_and_text(text, options)
        or _opens_with_label_and_text(text, options)
        or _answers_negative_question(text, options)
    )
    if not reading or (reading.rule == "sentence_text" and _may_be_misread(text, reading, options)):
        return Reading(None, "no_commitment")
    return reading


def _line_labels(text: str, options: Options) -> set[str]:
    return set(LINE_LABEL.findall("\n" + text)) & options.keys()


def _is_finished(text: str) -> bool:
    """Prose that stops without a full stop was most likely cut off, whether or not the caller knows it."""
    return text.rstrip('*$)"').endswith((".", "!", "。")) or (len(text) < 120 and not text.endswith("…"))


def _last_sentence(text: str, options: Options) -> Reading | None:
    tail = text[-800:]
    line = tail.rpartition("\n")[2]
    listed = _line_labels(text, options) if LINE_LABEL.match("\n" + line) else set()
    if listed:
        # A lone labelled line closes the reply, unless it is the first of a list that was cut short.
        may_begin_a_list = listed == {next(iter(options))} and len(line.strip("()*.- ")) > 1
        if len(listed) > 1 or may_begin_a_list or line.endswith("?"):
            return Reading(None, "list")
        return claim_at(line.lstrip("- "), 0, options, "closing") or Reading(None, "list")
    if not _is_finished(text):
        return None
    last = SENTENCE_END.split(tail)[-1]
    return _asserted(last, options) or _main_clause(last, options)


def _after_option_text(label: re.Match[str], options: Options) -> str | None:
    """What follows the label and its option's text, in any letter case. None if the label lacks that text."""
    text = label.string
    length = own_text_length(text.lower(), label.end(), options.get(label[1], "").lower())
    return text[label.end() + length :] if length else None


def _closes_with_label_and_text(text: str, options: Options) -> Reading | None:
    """A last sentence that asserts an option by label and text: "The one that cannot fly is B. emu, as ..."."""
    line = text[-800:].rpartition("\n")[2]
    labels = list(_LABEL_AFTER_IS.finditer(line))
    if not _is_finished(text) or len({label[1] for label in labels}) != 1:
        return None
    label = labels[-1]
    rest = _after_option_text(label, options)
    if rest is None:
        return None
    rest = rest.rstrip(".!")
    only_a_reason_follows = not rest or (_REASON_CLAUSE.match(rest) and not SENTENCE_END.search(rest))
    if not only_a_reason_follows or _TURN.search(rest):
        return None
    subject = SENTENCE_END.split(line[: label.start()])[-1]
    if re.match(r"\W*(?:If|Unless|Suppose)\b", subject) or _NOT_AN_ANSWER.search(subject.rpartition(", ")[2]):
        return None
    return Reading(label[1], "sentence_label")


def _opens_with_label_and_text(text: str, options: Options) -> Reading | None:
    """A first sentence that asserts an option by label and text, before "This is because"."""
    label = _LABEL_AFTER_IS.search(text, 0, 500)
    if not label or SENTENCE_END.search(text, 0, label.start()) or _TAKEN_BACK.search(text):
        return None
    rest = _after_option_text(label, options)
    if rest is None or not rest.startswith(". This is because "):
        return None
    return Reading(label[1], "sentence_label") if set(_LABEL_AFTER_IS.findall(text)) == {label[1]} else None


def _answers_negative_question(text: str, options: Options) -> Reading | None:
    """A last sentence whose subject repeats the question's "not", and which ends in an option's text."""
    sentence = SENTENCE_END.split(text[-800:])[-1].strip()
    found = _NEGATIVE_SUBJECT.fullmatch(sentence)
    if not found or _NOT_AN_ANSWER.search(sentence, 0, found.end("subject")) or _TURN.search(found["named"]):
        return None
    key = named_at(found["named"], 0, options)
    if not key or found["label"] not in (None, key):
        return None
    return Reading(key, "sentence_label" if found["label"] else "sentence_text")


def _main_clause(sentence: str, options: Options) -> Reading | None:
    """The option that the main clause asserts, whatever the clauses around it deny."""
    start = end_of(_PREMISE, sentence, 0)
    reason = _REASON_CLAUSE.search(sentence, start)
    clause = sentence[start : reason.start() if reason else None]
    if clause == sentence or _TURN.search(sentence):
        return None
    reading = _asserted(clause, options)
    if not reading:
        return None
    is_result = reading.rule == "sentence_label" or _result(clause, options) == reading.answer
    return reading if is_result or texts_in(sentence, options) == {reading.answer} else None


def _in_bold(text: str, options: Options) -> Reading | None:
    """The only option that the reply asserts with a bold label: "The lightest is **(C)**"."""
    found = set()
    for verb in deque(_BOLD_LABEL.finditer(text), MAX_CUES):
        subject = SENTENCE_END.split(text[max(0, verb.start() - 200) : verb.start()])[-1]
        if not DOUBT.search(subject.rpartition(", ")[2]):
            found.add(claim_at(text, verb.end(), options, "sentence"))
    found.discard(None)
    return found.pop() if len(found) == 1 else None


def _answer_then_explanation(text: str, options: Options) -> Reading | None:
    """A brief reply may answer first and explain after, provided that this brings in no other option."""
    if len(text) >= 800:
        return None
    sentences = SENTENCE_END.split(text)
    if len(sentences) == 1 or _line_labels(text, options):
        return None
    # An explanation of "the correct sensor" may well hold a "not", but a "however" takes the answer back.
    explains_a_verdict = " correct " in sentences[0] and not _TURN.search(text)
    if DOUBT.search(sentences[-1]) and not explains_a_verdict:
        return None
    for index, sentence in enumerate(sentences[:-1]):
        reading = _asserted(sentence, options)
        if not reading or not reading.answer or texts_in(text, options) - {reading.answer}:
            continue
        option = options[reading.answer].lower()
        if reading.rule == "sentence_label":
            answers = bool(re.search(r"\b(?:is|be):? (?:\(|option )", sentence))
        elif re.search(r"\d", option):
            answers = index == 0 and sentences[1].startswith(("This", "That", "Because", "Expla"))
        else:
            is_result = any(f"is {article}{option}." in sentence.lower() for article in ("", "the ", "a ", "an "))
            answers = (index == 0 and len(text) < 400) or (is_result and _is_finished(text))
        if answers:
            return reading
    return None


def _result(sentence: str, options: Options) -> str | None:
    """The option that follows the last "is" or "=". Numbers before it are only steps towards it."""
    *steps, result = re.split(r" (?:is|are|be) |[=≈:]", sentence)
    return named_at(result, end_of(FILLER, result, 0), options) if steps else None


def _asserted(sentence: str, options: Options) -> Reading | None:
    """The only option that a sentence asserts, by label or else by text."""
    final_label = _ENDS_IN_LABEL.findall(sentence)
    labels = {*final_label, *_MENTION.findall(sentence)} & options.keys()
    result = _result(sentence, options)
    keys = labels or texts_in(sentence, options)
    if result and not labels and (not keys or NUMBER.match(plain(options[result]))):
        keys = {result}
    if len(keys) != 1:
        return None
    (key,) = keys
    option = plain(options[key]).lower()
    before, _, after = plain(sentence).lower().rpartition(option or "\0")
    if sentence.lstrip().startswith("The ") and _IF_IN_SUBJECT.fullmatch(before):
        before = before.replace(" if ", " ")
    # "The false statement is (A)" answers a negative question, so only doubt about the answer itself counts there.
    doubt_counts = not final_label or re.search(r"(?i)answer|think|sure|\bif|whe", sentence)
    if doubt_counts and DOUBT.search(f"{before} {after}"):
        return None
    if labels:
        return Reading(key, "sentence_label")
    # Numbers and words such as "no" occur by chance, so the words around them must make them the point.
    occurs_by_chance = NUMBER.match(option) or len(option) < 4
    if not result and occurs_by_chance and not _is_the_point(before, option, after):
        return None
    return Reading(key, "sentence_text")


def _is_the_point(before: str, option: str, after: str) -> bool:
    """Whether the value follows a word and ends the sentence, but for what it counts: "gains 600 J of energy"."""
    if not re.search(r"(?<!\bor)(?<!\bx)(?<=[a-z]) $", before):
        return False
    if not after:
        return True
    if not NUMBER.match(option) or re.search(r"\b(?:by|from|with|at|in|for|of|to|and|step|first) $", before):
        return False
    if NUMBER.fullmatch(option):
        return bool(re.fullmatch(r" (?![a-z]*illion|thousand|hundred|times|more|less)[a-z]{4,}", after))
    return bool(re.fullmatch(r" of(?: (?!per\b|each\b|every\b)[a-z]+){1,3}", after))


def _may_be_misread(text: str, reading: Reading, options: Options) -> bool:
    """Outside English, a quoted option is no answer if the reply denies it or names another option's letter."""
    if _ENGLISH.search(text[-800:]) and text[-80:].isascii():
        return False
    last = SENTENCE_END.split(text[-800:])[-1].lower()
    if any(re.search(language.negation, last) for language in LANGUAGES):
        return True
    if _ENGLISH.search(text):
        return False
    letters = re.findall(r"(?<![A-Za-z\d°])(?<!\d )(?![AEIOY] [a-zà-ÿ])([A-Z])(?![A-Za-zÀ-ɏ\d'’])", text)
    return bool(set(letters) & options.keys() - {reading.answer})
