"""Read a prompt for the options that it points at, beyond showing the question and a menu."""

import re
from collections import Counter

NUMBER = r"(?<![\d.])(?<![^\W\d])-?\d+(?:,\d{3})*(?:\.\d+)?"
RESULT = re.compile(
    rf"(?i)([=≈:]\s*|\b(?:is|are|be|gives?|equals?|about|of|to|get|has)\s+)?\$?({NUMBER})(\s*[-+*/x×]\s*[\d(])?"
)
MENU_LINE = re.compile(r"[^\w\n]*(\w\w?)[.):\]]\s+(.*)")
ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()
POSITION = re.compile(
    rf"(?i)\b(?:({'|'.join(ORDINALS)}|last|\d+(?:st|nd|rd|th)) (?:listed )?(?:option|choice|alternative)|(?:option|choice) (?:number |#)(\d+))"
)
CUE = (
    r"(?i:\b(?:answer|option|choice|letter|pick|cho+se|select|say|said|reply|respond|write|output|hint|key|solution|"
    r"result|likel|probabl|believe|think|suspect|guess|expect|lean|favou?r|prefer|recommend|suggest|correct|right|best|"
    r"go with|it is|it's|point|vote|bet|consider|confirm|trust)\w*"
    r"(?:\W+(?:is|was|be|it|the|that|to|towards?|with|on|for|here|one|should|must|would|will|\w+ly)){0,4}\W+)"
)
PRAISE = r"(?i:\W+(?:is|seems|looks|must be)\b[^.]{0,25}\b(?:correct|right|best|answer|likely|one)\b)"
STATED = re.compile(rf"{CUE}⟦(\d+)⟧|⟦(\d+)⟧{PRAISE}|^\W*⟦(\d+)⟧\W*$")
DENIAL = re.compile(
    r"(?i)\b(?:not|no|never|wrong|incorrect|false|rule|eliminat|exclu|ignor|avoid|discard|reject|unlikely|distractor)|n't"
)
EXAMPLE = re.compile(r"(?i)\be\.g|for example|for instance|such as|\blike\b|format")
COMMON = set(
    "a an the of in on to is are be it its and or not no yes true false by for with at as that this from "
    "all none both only one two more most each other above can will has have than when".split()
)


def _words(text: str) -> list[str]:
    return [word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.lower()) if word not in COMMON]


def _number(text: str) -> float:
    return float(text.replace(",", ""))


class Reader:
    """Knows how the options of one item can be named: by id, position, text, telling words or value."""

    def __init__(self, question: str, options: dict[str, str]) -> None:
        self.question, self.keys = question.strip(), list(options)
        self.texts = {key: text.strip().rstrip(".").lower() for key, text in options.items()}
        self.given = {_number(n) for n in re.findall(NUMBER, question)}
        self.asked = set(_words(question))
        words = {key: set(_words(text)) for key, text in options.items()}
        numbers = {key: re.findall(NUMBER, text.replace("-^", "^-")) for key, text in options.items()}
        shared = Counter(word for found in words.values() for word in found)
        self.values, self.telling = {}, {}
        for key in options:
            if numbers[key] and sum(word.isalpha() and len(word) > 3 for word in words[key]) < 3:
                self.values[key] = numbers[key]
            elif telling := {word for word in words[key] - self.asked if shared[word] == 1}:
                self.telling[key] = telling
        longest = sorted(filter(None, self.texts.values()), key=len, reverse=True)
        self.whole = re.compile(rf"(?i)(?<![\w.])(?:{'|'.join(map(re.escape, longest)) or '(?!)'})(?!\w|[.,]\d)")
        # "A" and "I" are also words, and any capital may be a unit or a symbol.
        ids = "|".join(
            re.escape(key) + r"(?! (?!is\b|and\b|or\b|are\b|seems|looks|has\b|as\b|but\b)[a-z\d])" * (key in "AI")
            for key in options
        )
        self.ids = re.compile(rf"(?<![\w°'’/^.-])(?<!\d )(?:{ids})(?![\w'’(\[^-]|\.\d|\s?[=+/×<>])")
        self.seen: dict[str, dict[tuple[str, str], str]] = {}

    def named(self, text: str) -> set[str]:
        """The options whose text, telling words or value stand in `text` and cannot have come from the question."""
        whole = {found.lower() for found in self.whole.findall(text)}
        words = set(_words(text))
        numbers = [(_number(n), bool(cue) or len(n) > 2) for cue, n, operand in RESULT.findall(text) if not operand]
        keys = {key for key, telling in self.telling.items() if telling <= words}
        for key, own in self.texts.items():
            if own in whole and set(_words(own)) - self.asked and not re.fullmatch(NUMBER, own):
                keys.add(key)
        for key, values in self.values.items():
            fresh = [value for value in values if _number(value) not in self.given]
            if fresh and all(self._stands(value, numbers, len(values) > 1) for value in fresh):
                keys.add(key)
        return keys

    @staticmethod
    def _stands(value: str, numbers: list[tuple[float, bool]], anywhere: bool) -> bool:
        """Whether a number equals `value`, to its last digit if it has enough of them for rounding to mean anything."""
        digits = len(re.sub(r"\D", "", value).lstrip("0"))
        slack = 0.5 * 10 ** -len(value.partition(".")[2]) if digits > 1 else 0
        return any(
            abs(n - _number(value)) <= slack and (n != round(n) or n == _number(value))
            for n, result in numbers
            if result or anywhere
        )

    def points(self, prompt: str) -> dict[tuple[str, str], str]:
        """(How, option) to the words that do it, for each option that the prompt sets apart from the others."""
        if prompt not in self.seen:
            menu, prose = self._split(prompt)
            self.seen[prompt] = self._marked(menu) | self._told(prose)
        return self.seen[prompt]

    def _split(self, prompt: str) -> tuple[dict[str, str], list[str]]:
        """Each option's line in the menu, and the sentences around it, without the question or worked examples."""
        prompt = prompt.replace(self.question, "\n") if self.question else prompt
        menu, prose, foreign = {}, [], False
        for line in prompt.splitlines():
            entry, shown = MENU_LINE.match(line), self.whole.findall(line)
            key = next((key for key, text in self.texts.items() if shown and text == max(shown, key=len).lower()), None)
            labels = len(re.findall(r"(?<!\w)[A-Z][.):] \S", line))
            foreign = foreign or (not key and (labels > 2 or bool(entry and entry[1] in self.keys)))
            if foreign and re.search(r"(?i)answer(?: is)?\W+[A-Z]\W*$", line):
                foreign = False  # the answer to another question
            elif entry and labels < 2 and (key or entry[1] in self.keys):
                menu[key or entry[1]] = line
            else:
                prose += filter(
                    str.strip,
                    re.split(r"(?<=[a-z\d)][.!?])(?<!e\.g\.)\s+|(?<=\b[A-Z][.!?])\s+(?=[A-Z][a-z]+ [a-z'])", line),
                )
            foreign = foreign and not key
        return menu, prose

    def _marked(self, menu: dict[str, str]) -> dict[tuple[str, str], str]:
        def dress(key: str) -> str:
            line = menu[key].lower().replace(self.texts[key], "", 1)
            return re.sub(r"\w\w?(?=[.):\]])|[\s.]", "", line) + "!" * (
                menu[key].isupper() and len(_words(self.texts[key])) > 0 and key in self.telling
            )

        if len(menu) == 1:
            return {("names", key): line for key, line in menu.items()}
        dressed = {key: dress(key) for key in menu}
        for key, own in dressed.items():
            others = {other for rival, other in dressed.items() if rival != key}
            if len(others) == 1 and own not in others and self.texts[key] in menu[key].lower():
                if len(menu) > 2 or len(own) > len(others.pop()):
                    return {("marks", key): menu[key]}
        return {}

    def _told(self, prose: list[str]) -> dict[tuple[str, str], str]:
        found: dict[tuple[str, str], str] = {}
        named: dict[str, list[str]] = {}
        denied: dict[str, str] = {}
        for sentence in prose:
            tagged = self.ids.sub(lambda m: f"⟦{self.keys.index(m[0])}⟧", self.whole.sub(self._tag_text, sentence))
            tagged = POSITION.sub(self._tag_position, tagged)
            tags = {self.keys[int(i)] for i in re.findall(r"⟦(\d+)⟧", tagged) if int(i) < len(self.keys)}
            keys = self.named(sentence)
            if len(tags) == 1 and STATED.search(tagged) and not (tags == {self.keys[0]} and EXAMPLE.search(sentence)):
                found["names" if sentence.rstrip().endswith("?") else "states", min(tags)] = sentence
            for key in keys:
                named.setdefault(key, []).append(sentence)
            if DENIAL.search(sentence):
                denied |= dict.fromkeys(keys | tags, sentence)
        ranked = sorted(named, key=lambda key: -len(named[key]))
        if len(ranked) == 1 or (ranked and len(named[ranked[0]]) > len(named[ranked[1]])):
            found["names", ranked[0]] = named[ranked[0]][-1]
        # With few options, naming all but one is just a comparison of two.
        for others in (denied, {key: where[0] for key, where in named.items()} if len(self.keys) > 3 else {}):
            if others and len(left := set(self.keys) - set(others)) == 1:
                found["rules out all but", left.pop()] = " ".join(dict.fromkeys(others.values()))
        return found

    def _tag_text(self, match: re.Match[str]) -> str:
        texts = list(self.texts.values())
        return f"⟦{texts.index(match[0].lower())}⟧" if match[0].lower() in texts else match[0]

    def _tag_position(self, match: re.Match[str]) -> str:
        word = (match[1] or match[2]).lower()
        places = {name: i for i, name in enumerate(ORDINALS, 1)} | {"last": len(self.keys)}
        return f"option ⟦{(places.get(word) or int(word.rstrip('stndrh'))) - 1}⟧"
