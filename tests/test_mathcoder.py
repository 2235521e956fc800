"""Text and code in turn, in both formats."""

import pytest
from server import completion, error, prompt_of

import cgr

ITEM = {"id": "x", "question": "What is six times seven, plus one?", "answer": "43"}


@pytest.fixture
def solve(serve, run, write, out):
    def start(script, condition="interleaved", items=(ITEM,), **parameters):
        server = serve(script)
        run(server, dataset=write("d.jsonl", items), conditions=condition, **parameters)
        results = cgr.load_results(out)
        return server, results[results["condition"] == condition].iloc[0]

    return start


def turns(*replies):
    """A chat model that ignores stop strings."""

    def script(body):
        output = prompt_of(body).removeprefix("```output").removesuffix("```").strip()
        return completion(body, replies[len(body["messages"]) // 2].replace("@", output))

    return script


def blocks(*written):
    """MathCoder on a server that drops special tokens unless it is told to keep them."""

    def script(body):
        assert body["skip_special_tokens"] is False
        so_far = body["prompt"].rpartition("<|assistant|>")[2]
        return next((block + "<|endofblock|>" for block in written if block not in so_far), "<|endofmessage|>")

    return script


def test_code_really_runs_with_state_and_invented_output_is_discarded(solve):
    script = turns(
        "```python\nx = 6 * 7\n```\n```output\n99\n```\nThe answer is 99.", "```py\nx + 1\n```", "The answer is @."
    )
    server, row = solve(script)
    assert (row.answer, row.correct, row.calls, row.cells) == ("43", True, 3, 2)
    assert "99" not in str(server.requests[-1]["messages"])


@pytest.mark.parametrize(
    "first",
    ["Let us compute.\n```\n6 * 7 + 1\n```\nSo 5.", "<think>\n```python\n1\n```\n</think>```python\n43\n```\nSo 5."],
)
def test_a_stop_that_fires_too_early_loses_nothing(solve, first):
    assert solve(lambda body: first if len(body["messages"]) == 1 else f"The answer is {prompt_of(body).split()[1]}")[
        1
    ].correct


def test_after_a_timeout_the_model_is_told_and_goes_on(solve):
    server, row = solve(turns("```python\nwhile 1: pass\n```", "```python\n43\n```", "The answer is @."), timeout=0.3)
    assert row.correct and "time" in prompt_of(server.requests[1]).lower()


@pytest.mark.parametrize(
    "replies",
    [
        ["```python\n6 * 7 + 1\n```\n```output\n44\n```\nThe answer is 44."],
        ["```python\n6 * 7 + 1\n```", "```output\n44\n```\nThe answer is 44."],
    ],
)
def test_predicted_output_is_the_models_own_and_is_checked(solve, replies):
    server, row = solve(turns(*replies), "predicted")
    assert (row.answer, row.cells, row.mispredicted) == ("44", 1, 1) and "43" not in str(server.requests)
    real, _ = solve(turns("The answer is 1."))
    assert real.requests[0]["messages"] == server.requests[0]["messages"]


def test_a_model_that_only_repeats_its_code_is_not_asked_for_ever(solve):
    row = solve(lambda body: "```python\n6 * 7 + 1\n```", "predicted")[1]
    assert (row.calls, row.outcome) == (2, "no_answer")


def test_mathcoders_format(solve):
    server, row = solve(blocks("<|text|>Compute.", "<|code|>x = 42", "<|code|>x + 1", "<|text|>43"), format="mathcoder")
    assert server.paths[0] == "/v1/completions" and server.requests[0]["max_tokens"] == 512
    assert server.requests[-1]["prompt"] == (
        "<|system|><|text|>Below is a math problem. Please solve it step by step.<|endofblock|><|endofmessage|>"
        f"<|user|><|text|>{ITEM['question']}<|endofblock|><|endofmessage|><|assistant|><|text|>Compute.<|endofblock|>"
        "<|code|>x = 42<|endofblock|><|execution|><empty_execution><|endofblock|>"
        "<|code|>x + 1<|endofblock|><|execution|>43<|endofblock|><|text|>43<|endofblock|>"
    )
    assert row.correct


def test_mathcoders_ablation(solve):
    script = blocks("<|code|>6 * 7", "<|execution|>42.0", "<|code|>42 + 1", "<|execution|>44", "<|text|>44")
    row = solve(script, "predicted", format="mathcoder")[1]
    assert (row.answer, row.cells, row.mispredicted) == ("44", 2, 1)


def test_a_solution_ends_after_32_blocks(solve):
    row = solve(lambda body: "<|text|>Then 43 and so on", format="mathcoder")[1]
    assert (row.calls, row.outcome) == (32, "truncated")


def test_a_server_that_strips_the_tokens_is_named(solve):
    with pytest.raises(cgr.CgrError, match="--special"):
        solve(lambda body: "Compute.x = 42", format="mathcoder")


def test_a_run_resumes_in_mid_solution_with_its_variables(solve):
    script = turns("```python\nimport time\nx = 42\ntime.time()\n```", "```python\nx + 1\n```", "The answer is @.")
    with pytest.raises(cgr.CgrError):
        solve(lambda body: script(body) if len(body["messages"]) == 1 else error(401, "no"))
    server, row = solve(script)
    assert row.correct and len(server.requests) == 2


@pytest.mark.parametrize("condition", ["direct", "cot", "interleaved"])
def test_shots_are_shown_counted_and_never_test_items(solve, write, condition):
    example = {"reasoning": "Add.", "code": "1 + 1", "output": "2", "answer": "2"}
    examples = write("e.jsonl", [example | {"question": q} for q in (ITEM["question"].upper(), "One and one?")])
    server, row = solve(lambda body: "The answer is 43.", condition, shots=1, examples=examples)
    assert row.shots == 1 and "One and one?" in str(server.requests) and "SIX" not in str(server.requests)


def test_scaffolds_work_on_free_response(solve, write):
    program = (
        "def solve(question, options):\n    assert options == {}\n    return extract_answer(ask_solver('?')), 43, 1"
    )
    row = solve(lambda body: "So we get \\boxed{\\frac{86}{2}}.", "assisted", programs=write("p.py", program))[1]
    assert row.correct


@pytest.mark.parametrize(
    ("reply", "scores"), [("0.333", (True, False, False)), ("x = 1/3, y = 2", (False, False, True))]
)
def test_strict_and_several_stand_beside_the_score(solve, reply, scores):
    row = solve(lambda body: f"The answer is {reply}", "direct", [ITEM | {"answer": "1/3"}])[1]
    assert (row.correct, row.strict, row.several) == scores
