import json
import random

import pytest

from cgr import extract_answer
from cgr.extract import read_choice, visible

TEN = {key: f"thing {key.lower() * 3}" for key in "ABCDEFGHIJ"}
CELL = {"A": "Nucleus", "B": "Vacuoles", "C": "a cell wall", "D": "Ribosomes"}
LENGTH = {"A": "6 m", "B": "60 m", "C": "4 m", "D": "1,200 m", "E": "-60 m", "F": "0.5 m"}
GENES = {"A": "AA", "B": "Aa", "C": "aa"}
ROMAN = {"A": "I only", "B": "I and II", "C": "I, II and III", "D": "A and B", "E": "None of the above"}
TRUTH = {"A": "True", "B": "False", "C": "True, False"}
DIGITS = {"1": "red", "2": "green", "3": "1 m", "4": "blue"}
LATE = {"P": "rotor", "Q": "stator", "R": "bearing", "S": "shaft", "T": "fan"}

CASES = [
    (TEN, "F", ["Answer:\nAnswer: F", "f", "(f)", "F.", "**F**", "answer: f", "Option F", "Final answer\nF"]),
    (TEN, "G", ["Answer: Begin with the units. They match, so the answer is (G)."]),
    (TEN, "C", [
        "c", "<think>The answer is A? No.</think>The answer is C", "The answer is A? No.</think>The answer is C",
    ]),
    (TEN, "D", [
        "The answer is D since a gas expands.", "I think D.", "It's D.", "I would go with D", "D, I think.",
    ]),
    (TEN, "E", [
        "The answer is E. I ruled out B early.", "The answer is E, and I am sure.", "E, not B", "Not B. It is E.",
    ]),
    (TEN, "H", [
        "ANSWER: $H$", "ANSWER: **H**", "ANSWER: (H)", "**Answer:** H", "Answer: <H>", "Answer: [H]", "`H`",
        r"\boxed{H}", r"$\boxed{\text{(H)}}$", "<answer>H</answer>", "### Answer\n\n**H**", "答案是H", "Answer： H",
        '{"answer": "H"}', '```json\n{"why": "A fails", "final_answer": "H"}\n```', "{'choice': 'H'}",
        "```\nH\n```",
    ]),
    (TEN, "I", ["I", "The answer is I.", "I. thing iii", "Answer: I because it fits", "I pick I"]),
    (TEN, "A", [
        "The answer is A because it fits.", "A is correct.", "A is the correct answer", "Answer: A\nB is wrong.",
    ]),
    (TEN, "B", [
        "The answer is A. Wait, no, it's B.", "The answer is A.\nThe answer is B.", "The answer is not A, but B.",
        "The answer is A. Actually, B is correct.", "The answer is B. The answer is not C.", "B is my answer.",
        "The answer is B. If the answer is C, the units fail.", "The answer is B. A wrong answer is C.",
        "The answer is B.\n\nQuestion: What is 2 + 2?\nA. 4\nB. 5\nThe answer is A.", "Answer: B, A is too small.",
        "The answer is not listed, but it is closest to (B).", "The answer to this question is option B.",
        "Option A is incorrect. Option B is correct. Option C is wrong.", "Units rule out most.\n\nB",
        "The closest option is B, although the exact answer is not listed.", "The false statement is (B).",
        "The answer is B. Answer A is too small.", "The answer is B.\n\nWhy not the other answers:\nA. too small",
        "Correct: B", "Choice: B", "The correct answer is:\n\nB", "B\n\nExplanation: A fails.", "Answer B",
        "The answer's B.", "I'm going with B", "Yes, B.", "- B", "B<|im_end|>", "It could be summed up as (B).",
        "The best fit is option B. It holds and", "So the answer is B.\n\nAnswer: C\n\nAnswer: D\n\nAnswer: A",
    ]),
    (TEN, None, [
        "Hard to tell. Both readings fit.", "Pass.", "", None, "<think>The answer is A, unless", "Answer: <letter>",
        "A gas expands.", "I do not know.", "Answer: A gas expands.", "Answer: I think so.", "The answer is a gas.",
        "A or B", "The answer is A or B.", "The answer is (A) and (E).", "A, B, C", "Answer: B/C", "A\nB\nC",
        "not B", "The answer is not B.", "B is incorrect.", "I don't think the answer is B.", "Is the answer B?",
        "The answer is K.", "Z", "The answer is B. No, the answer is (K).", "The answer is F = ma.", "E = mc^2",
        "It is hard.\n\nQuestion: What is 2 + 2?\nAnswer: B", "Question: Who?\nA. Ann\nB. Bob\nAnswer: B",
        "The answer is (A)\nThe answer is (H)\nThe answer is (E)", "Vitamin C is right for this.",
        "(a) First, add.", "The closest option is (D), but this is not correct.", "Either A or B is correct.",
        "B and C are correct.", "Let us check option B.", "Option A says that heat rises",
        "The answer is A. No, the answer is none of these.", "Neither A nor B is the answer.",
        "I cannot say whether B is correct.", "Answer: A, B", "The answer is B? No.",
        "(i)\nFirst count the paths, and then", "Here, A is the final amount and P the principal.",
        "Here, C is the right angle.", "A: B",
    ]),
    (CELL, "B", [
        "B. Vacuoles", "B Vacuoles", "vacuoles", "The answer is vacuoles.", "Water is stored in vacuoles.",
        "B. Vacuoles\n\nExplanation: the nucleus holds DNA.", "Vacuoles store water. They are large and",
        "B) Vacuoles\n\nExplanation:\nA) Nucleus holds DNA\nC) a cell wall is rigid", "Vacuoles is the answer.",
        "A. Nucleus\nB. Vacuoles\nC. a cell wall\nD. Ribosomes\n\nAnswer: B", "Not the nucleus. It is vacuoles.",
        "A. Nucleus - incorrect\nB. Vacuoles - correct\nC. a cell wall - incorrect", "B: they store water",
        "Question: What stores water?\nA. Nucleus\nB. Vacuoles\nAnswer: B", "The organelle is B) Vacuoles",
        "The answer is B. Vacuoles. Ribosomes make protein.", "The answer is vacuoles, not ribosomes.",
        "b. vacuoles", "(b) vacuoles store it", "The part that stores it is (B). Plants need much water.",
    ]),
    (CELL, None, [
        "Consider A. Nucleus, B. Vacuoles, and C. a cell wall.", "A. Nucleus\nB. Vacuoles\nC. a cell",
        "A) Nucleus B) Vacuoles", "Answer:\nA. Nucleus\nB. Vacuoles", "A. Vacuoles", "The answer is D) Nucleus.",
        "It is not vacuoles.", "Vacuoles or ribosomes.", "Vacuoles?", "Nucleus\nVacuoles\nRibosomes",
        "Nucleus, Vacuoles, Ribosomes", "A. Nucleus is incorrect.", "E. Golgi",
        "A. Nucleus: holds DNA.\n\nB. Vacuoles: hold water.", "The options are:\nA. Nucleus\nB. Vacuoles",
        "Answer: A. Nucleus\nB. Vacuoles\nC. a cell wall", "Vacuoles are wrong.", "Nucleus, Vacuoles",
        "Consider each.\n\nA. Nucleus", "A. Nucleus or B. Vacuoles", "The answer is vacuoles and ribosomes.",
    ]),
    (LENGTH, "B", [
        "The distance is 60 m. This is found by multiplying the", "The answer is 60 m.", "60", "60m", "60.0 meters",
        r"\boxed{60\,\text{m}}", "So d = 20 * 3 = 60 m.", "It moves 6 m each second. The distance is 60 m.",
        "The answer is (60 m).", "20 * 3 = 60", "In 10 s at 6 m per second, the distance is 60 m.",
        "Answer: d = 60 m", "The car travels 60 meters.",
    ]),
    (LENGTH, None, [
        "The first leg is 60 m. The second leg is twice as", "The answer is 600 m.", "The answer is 60 km.",
        "The answer is 60.5 m", "60 m/s", "6 m or 60 m", "The answer is 6 + 5.", "The shift is -6 m.",
        "The answer is 4!", "It is more than 60 m.", "4 or 5",
    ]),
    (CELL, "B", [
        "To hold water without bursting, a cell uses vacuoles, which are not rigid.",
        "The correct part is vacuoles. Vacuoles hold water and not air.",
    ]),
    (CELL, "C", ["A cell wall", "The answer is A cell wall.", "Answer: the cell wall", "Plants have a cell wall."]),
    (LENGTH, "D", ["The answer is 1200 m.", "1,200"]),
    (LENGTH, "E", ["The answer is -60 m.", "The answer is −60 m", "The shift is -60 m.", "-60"]),
    (LENGTH, "F", ["The answer is 1/2 m.", r"$\frac{1}{2}$", ".50 m"]),
    ({"A": "3", "B": "12", "C": "5"}, None, [
        "The answer is 3/4.", "x = -3 + 12", "Step 3 is hard.", "It is 3 or 4.",
    ]),
    ({"A": "3", "B": "12", "C": "5"}, "B", ["The answer is 12 apples.", "She has twelve.", "There are 12 apples."]),
    (GENES, "B", ["Aa", "The answer is Aa.", "The genotype is Aa."]),
    (GENES, "C", ["aa", "Answer: aa"]),
    (GENES, None, ["aA", "A. aa"]),
    (ROMAN, "B", ["I and II", "The answer is I and II.", "B. I and II"]),
    (ROMAN, "D", ["The answer is A and B.", "D. A and B"]),
    (ROMAN, "E", ["The answer is none of the above.", "None of the above"]),
    (TRUTH, "C", ["True, False", "Answer: true, false.", "C. True, False"]),
    (TRUTH, "B", ["False", "The statement is false.", "B. False"]),
    (TRUTH, None, ["It is not true.", "A. True, False"]),
    ({"A": "yes", "B": "no"}, None, ["There is no way to tell.", "No idea."]),
    ({"A": "yes", "B": "no"}, "B", ["No, it does not.", "No."]),
    ({"A": "same", "B": "same", "C": "x"}, None, ["same", "The answer is same."]),
    (DIGITS, "2", ["2", "2. green", "The answer is 2.", "Option 2", "(2)", "green"]),
    (DIGITS, "3", ["The answer is 1 m."]),
    (DIGITS, None, ["The answer is 2.5", "The answer is 25", "1. First, mix them.", "1 or 2"]),
    (LATE, "Q", ["Q", "q", "Q. stator", "Q: stator", "The answer is (Q).", "the stator"]),
    (LATE, None, ["A", "The answer is B.", "Q: What fails next?"]),
]  # fmt: skip


@pytest.mark.parametrize(
    ("reply", "options", "want"), [(reply, options, want) for options, want, replies in CASES for reply in replies]
)
def test_reply(reply, options, want):
    assert extract_answer(reply, options) == want


@pytest.mark.parametrize(
    ("reply", "want"),
    [
        ("The answer is A", "A"),
        ("B", "B"),
        ("B. 60 m\n\nThe car moves at", "B"),
        ("B. 6", "B"),
        ("The answer is 60 m. This is because", "B"),
        ("The answer is (B). We check that the answer is 4", "B"),
        ("Time is short, so the speed is 4", None),
        ("The answer is 4", None),
        ("The answer is 4.", None),
        ("The answer is 60 m", None),
        ("The answer is a", None),
        ("The answer is B or", None),
        ("The distance from point A", None),
    ],
)
def test_cut_off_reply_counts_only_a_finished_commitment(reply, want):
    assert read_choice(reply, LENGTH, cut_off=True).answer == want


@pytest.mark.parametrize(
    ("reply", "rule"),
    [
        ("B", "opening_label"),
        ("The answer is vacuoles.", "stated_text"),
        ("B is correct.", "verdict_label"),
        ("Water is stored in vacuoles.", "sentence_text"),
        ("<think>B", "empty"),
        ("A. Vacuoles", "conflict"),
        ("A or B", "several"),
        ("A. Nucleus\nB. Vacuoles", "list"),
        ("Answer: K", "not_an_option"),
        ("The answer is not listed.", "refused"),
        ("Pass.", "no_commitment"),
    ],
)
def test_the_rule_is_recorded(reply, rule):
    assert read_choice(reply, CELL).rule == rule


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("a < b", "a < b"),
        ("<think>x</think>13", "13"),
        ("x</think>13", "13"),
        ("13<think>x", "13"),
        ("1<think>x</think>2<THINKING>y</THINKING>3", "123"),
        ("<think>x</think>y</think>13", "13"),
        ("[THINK]x[/THINK]13", "13"),
        ("<|channel|>analysis<|message|>x<|end|><|start|>assistant<|channel|>final<|message|>13<|return|>", "13"),
        ("<|channel>thought\nx<channel|>13", "13"),
        ('{"answer": 13}', '{"answer": 13}'),  # a scaffold that asks for JSON gets JSON
    ],
)
def test_visible(text, want):
    assert visible(text) == want


def test_a_final_commitment_wins_after_any_other_reply():
    rng = random.Random(0)
    replies = [
        r for _, _, rs in CASES for r in rs if r and "<think>" not in r and "Q" not in r and r.count("nswer") < 3
    ]
    for _ in range(500):
        key = rng.choice(list(TEN))
        text = f"{rng.choice(replies)}\n\nSo the answer is {rng.choice(['{}', '({})', '**{}**', '${}$']).format(key)}."
        assert extract_answer(text, TEN) == key, text


def test_any_text_gives_an_option_or_nothing():
    rng = random.Random(1)
    pieces = [piece for _, _, replies in CASES for reply in replies if reply for piece in reply.split(" ")] + [
        "İ",
        "1/0",
    ]
    for _ in range(2000):
        options = rng.choice([*(case[0] for case in CASES), {}, {"A": "", "B": "$"}])
        text = rng.choice(["", " ", "\n"]).join(rng.choices(pieces, k=rng.randint(1, 9)))
        assert read_choice(text, options, rng.random() < 0.5).answer in {None, *options}


@pytest.mark.parametrize("piece", ["(", " ", "9", "<think></think>", "answer", "\n", "\\text{", "would ", "答案"])
def test_a_megabyte_before_the_answer(piece):
    assert extract_answer(piece * (2**20 // len(piece)) + ". The answer is C.", CELL) == "C"


def test_errors_on_real_replies_are_at_most_two_percent(shared):
    rows = [json.loads(line) for line in (shared / "cases/replies.jsonl").read_text().splitlines()]
    errors = [row["source"] for row in rows if extract_answer(row["reply"], row["options"]) != row["answer"]]
    assert len(errors) <= 0.02 * len(rows), errors


@pytest.mark.parametrize("reply", ["The answer is not A; it is B.", "The answer is not A, it's B"])
def test_a_denial_may_lead_to_the_commitment(reply):
    assert extract_answer(reply, dict(zip("ABC", "xyz", strict=True))) == "B"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("All four are birds. The one that does not fly is B. emu.", "B"),
        ("Owls and larks have strong wings.\n\nThe bird that can't fly is B) emu, as it is not light enough.", "B"),
        ("While the kiwi is not listed, the option that best fits the question is B. emu.", "B"),
        ("Owls have wings. So, the bird that does not fly is B. Emu.", "B"),
        ("Owls have wings. Therefore, the bird that does not fly is the emu.", "B"),
        ("Owls have wings.\n\nGiven this, the bird that is not able to fly is the emu (Option B).", "B"),
        ("Owls fly and larks do not walk.\n\nCorrect option: B. emu", "B"),
        ("Owls fly and larks do not walk.\n**Best choice:** B", "B"),
        ("The bird that does not fly is B. emu. This is because it is not light, unlike the owl.", "B"),
        ("If they must fly, the bird that should be excluded is B. Emu. This is because it cannot.", "B"),
        ("The bird that does not fly is B. emu. This is because it is not light. Wait, I am not sure.", None),
        ("A wrong answer that does not fit is B. emu. This is because it does not sing.", None),
        ("Owls have wings. The bird that does not fly is the emu (C).", None),
        ("Owls have wings. The option that is not correct is the emu.", None),
        ("Owls have wings. The bird that does not fly is not the emu.", None),
        ("Owls fly and larks do not walk.\nIncorrect option: B. emu, which does not fit", None),
        ("Owls do not walk far. If the bird cannot fly, it is B. emu.", None),
        ("Owls do not walk far. A tempting bird that does not fly is B. emu.", None),
        ("Owls do not walk far. The bird that does not fly is B. emu or C. lark.", None),
        ("Owls do not walk far. The bird that does not fly is B. emu, as I recall, but I cannot tell.", None),
        ("The one that does not sing is A. owl, and the one that does not fly is B. emu.", None),
    ],
)
def test_a_denial_that_comes_from_the_question_is_no_doubt(reply, answer):
    assert extract_answer(reply, {"A": "owl", "B": "emu", "C": "lark", "D": "gull"}) == answer
