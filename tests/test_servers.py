"""How real servers differ and fail, played by a scripted one."""

import asyncio
import gzip
import json
import math
import socket
import threading
import time
import traceback
from urllib.parse import quote

import pytest
from conftest import questions
from server import HANG_UP, Raw, completion, error, prompt_of

import cgr
from cgr.models.client import ApiError, Client
from cgr.models.spec import Model
from cgr.settings import Settings

SWALLOWS = """def solve(question, options):
    try:
        return extract_answer(ask_solver(question)), "B", 1
    except BaseException:
        return "B", "B", 1
"""
KEY = "fake-key-otter"


@pytest.fixture
def ask(run, write):
    return lambda server, count=1, **given: run(
        server, **{"dataset": write("d.jsonl", questions(count)), "conditions": "direct", **given}
    )


def chat(prompt="Which?", **fields):
    return {
        "model": "m",
        "messages": [{"role": "user", "content": prompt}],
        "temperature": 0,
        "max_tokens": 8192,
    } | fields


def with_client(url, work, name="m", **entry):
    """What `work(client)` gives, on a client of the server at `url`."""

    async def main():
        model = Model(id=name, label=name, url=(url,), **entry)
        async with Client(model, Settings(retries=1), lambda served: None, lambda: None) as client:
            return await work(client)

    return asyncio.run(main())


def complete(url, *requests, **entry):
    """The reply to the last of the requests, which one client sends in turn."""

    async def work(client):
        return [await client.complete(request) for request in requests][-1]

    return with_client(url, work, requests[0]["model"], **entry)


def listing(server, pages):
    """Let a scripted server answer GET with these JSON pages, by path, and note what was asked for."""
    server.looked_up = []

    class Handler(server.RequestHandlerClass):
        def do_GET(self):
            server.looked_up.append(self.path)
            data = json.dumps(pages.get(self.path)).encode()
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data)

    server.RequestHandlerClass = Handler
    return server


def once(first):
    replies = iter([first])
    return lambda body: (reply(body) if callable(reply) else reply) if (reply := next(replies, None)) else "B"


def everything_in(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


def free_url():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}/v1"


def too_long(prompt):
    return f"maximum context length is 50 tokens. You requested ({prompt} in the messages, 2000 in the completion)."


GROQ_ALLOWANCE = error(
    413,
    "Request too large for model `m` in organization `org` service tier `on_demand` on tokens per minute (TPM): "
    "Limit 6000, Requested 8311, please reduce your message size and try again.",
    type="tokens",
    code="rate_limit_exceeded",
)
PROXY_LIMIT = Raw(413, b"<html><title>413 Request Entity Too Large</title><center>nginx</center></html>")
NO_CREDIT = error(400, "Your credit balance is too low to access the Anthropic API.", type="invalid_request_error")
GEMINI_SEED = Raw(
    400, [{"error": {"code": 400, "message": 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'}}]
)
CLAUDE_TEMPERATURE = error(400, "`temperature` is deprecated for this model.")
SGLANG_LIMIT = error(
    400, "max_completion_tokens is too large: 8192.This model supports at most 4096 completion tokens."
)
AZURE_FILTER = error(
    400,
    "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
    param="prompt",
    code="content_filter",
)
PASSING = [
    error(429, "Rate limit reached: this request would exceed the context window tokens allowed for now."),
    error(429, "Too many requests for the maximum context length of this deployment."),
    error(429, "You exceeded your current quota, please check your plan and billing details. PerMinute"),
    Raw(200, {"choices": [{"message": {"content": "A"}, "finish_reason": "abort"}]}),
    Raw(200, {"choices": [{"message": {"content": "A"}, "finish_reason": "insufficient_system_resource"}]}),
    HANG_UP,
    error(429, "slow down", {"Retry-After": "0"}, code="rate_limit_exceeded"),
    error(500, "oops"),
    error(408, "timeout"),
    error(500, "CUDA out of memory; try a smaller context length"),
    error(503, "Loading model", type="unavailable_error"),
    error(500, "Context size has been exceeded."),
    Raw(502, b"<html>Bad gateway</html>"),
    Raw(200, b'{"choices": [{"mess'),
    Raw(200, {"error": {"code": 429, "message": "busy"}}),
    Raw(200, {"choices": []}),
    Raw(200, {"choices": [{"message": {"content": None}}]}),
    Raw(
        200,
        {"choices": [{"message": {"content": "A"}, "finish_reason": "error", "error": {"code": 502, "message": "x"}}]},
    ),
]


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_and_never_graded(serve, ask, fault):
    server = serve(once(fault))
    row = ask(server).results().iloc[0]
    assert (row.answer, row.calls, len(server.requests)) == ("B", 1, 2)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (error(401, "Incorrect API key"), "key"),
        (error(404, "The model `m` does not exist", code="model_not_found"), "does not know this model"),
        (error(400, "m is not a valid model ID"), "does not know this model"),
        (Raw(404, b"Not Found"), "/v1"),
        (Raw(200, {"error": "Unexpected endpoint or method."}), "/v1"),
        (error(429, "no", type="insufficient_quota", code="new_code"), "billing"),
        (error(402, "pay"), "billing"),
        (error(429, "Request too large for m", code="rate_limit_exceeded"), "allowance"),
        (error(429, "daily cap", {"Retry-After": "86400"}), "daily cap"),
        (error(429, "Quota exceeded for quota metric 'Requests' and limit 'Requests per day per user'"), "daily"),
        (GROQ_ALLOWANCE, "allowance"),
        (PROXY_LIMIT, "proxy"),
        (NO_CREDIT, "billing"),
        (error(400, "API key not valid. Please pass a valid API key."), "refused the key"),
    ],
)
def test_a_lasting_fault_stops_the_run_at_once(serve, ask, fault, cause):
    server = serve(lambda body: fault)
    with pytest.raises(cgr.CgrError, match=cause):
        ask(server, 30, concurrency=1)
    assert len(server.requests) <= 2
    assert ask(serve(lambda body: "B"), 30).results()["correct"].tolist() == [True] * 30


def test_an_allowance_does_not_spoil_a_generators_programs(serve, ask):
    server = serve(lambda body: GROQ_ALLOWANCE)
    given = {"conditions": "assisted", "generator": "g", "generator_url": server.url}
    with pytest.raises(cgr.CgrError, match="allowance"):
        ask(server, **given)
    server.script = lambda body: SWALLOWS if body["model"] == "g" else "B"
    assert ask(server, **given).results()["correct"].all()


@pytest.mark.parametrize(
    "message",
    ["Failed to load model: a context length of 131072 exceeds the available memory", "Invalid context_length setting"],
)
def test_a_mention_of_the_context_is_no_overflow(serve, message):
    with pytest.raises(ApiError):
        complete(serve(lambda body: error(400, message)).url, chat())


def test_a_server_that_is_not_there_is_named_and_binds_nothing(serve, ask):
    with pytest.raises(cgr.CgrError, match="Cannot connect"):
        ask(serve(), solver_url=free_url(), max_tokens=5, retries=1)
    assert ask(serve(), max_tokens=6).complete


def test_retry_after_is_obeyed(serve, ask):
    ready = time.monotonic() + 0.8
    server = serve(lambda body: "B" if time.monotonic() > ready else error(429, "wait", {"Retry-After": "1"}))
    assert ask(server).complete and len(server.requests) <= 2


def test_concurrency_falls_under_429(serve, ask):
    slots = threading.Semaphore(3)

    def script(body):
        if not slots.acquire(blocking=False):
            return error(429, "busy")
        time.sleep(0.02)
        slots.release()
        return "B"

    server = serve(script)
    assert ask(server, 120, concurrency=24).complete and len(server.requests) < 240


def test_failed_items_make_an_incomplete_run_that_no_scaffold_can_hide(serve, ask, write, out):
    server = serve(lambda body: "B" if prompt_of(body)[-2] in "012" else error(400, "The answer is B"))
    given = {"conditions": "assisted", "programs": write("p.py", SWALLOWS)}
    with pytest.warns(UserWarning, match="ncomplete"):
        receipt = ask(server, 10, **given)
        assert cgr.load_records(out)["assisted_outcome"].value_counts().to_dict() == {"api_error": 7, "answered": 3}
    assert receipt.failed and receipt.unfinished == 7
    assert ask(serve(lambda body: "B"), 10, **given).calls == 7


def test_a_server_that_only_fails_does_not_use_up_the_whole_dataset(serve, ask):
    server = serve(lambda body: error(500, "broken"))
    with pytest.raises(cgr.CgrError, match="in a row"):
        ask(server, 500, retries=0)
    assert len(server.requests) < 100


def test_refused_fields_are_switched_once_and_recorded(serve, ask, out):
    def script(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", param="max_tokens")
        return error(400, "Unsupported value: 'temperature'", param="temperature") if "temperature" in body else "B"

    server = serve(script)
    with pytest.warns(UserWarning, match="not greedy"):
        ask(server, 5, concurrency=1)
    assert len(server.requests) <= 12 and server.requests[-1]["max_completion_tokens"] == 2000
    assert cgr.Study(out).manifest.solvers["m"].served[0]["refused"] == ["max_tokens", "temperature"]


@pytest.mark.filterwarnings("ignore:.*refuses a temperature")
@pytest.mark.parametrize(
    ("field", "fault", "instead"),
    [
        ("seed", GEMINI_SEED, None),
        ("temperature", CLAUDE_TEMPERATURE, None),
        ("top_p", error(400, "`temperature` and `top_p` cannot both be specified for this model."), None),
        ("stop", error(400, "Das geht nicht.", param="stop"), None),
        ("seed", Raw(422, {"detail": [{"input": {"max_tokens": 8192, "top_p": 0.9}, "loc": ["body", "seed"]}]}), None),
        ("logprobs", error(403, "You are not allowed to request logprobs from this model"), None),
        ("logprobs", error(400, "Logprobs is not enabled for models/gemini-2.5-flash"), None),
        ("top_logprobs", error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5."), 5),
        ("max_tokens", SGLANG_LIMIT, 4096),
        ("max_tokens", error(400, "max_tokens: 8192 > 4096, which is the maximum for claude-3-haiku-20240307"), 4096),
        ("max_tokens", error(400, "`max_tokens` must be less than or equal to `2048`, the `context_window`"), 2048),
    ],
)
def test_a_refused_field_is_known_by_its_name_and_only_that_is_changed(serve, field, fault, instead):
    request = chat(seed=1, top_p=0.9, stop=["x"], logprobs=True, top_logprobs=20)
    server = serve(lambda body: "B" if body.get(field) == instead else fault)
    reply = complete(server.url, request, request)
    with_it = {"top_logprobs": None} if field == "logprobs" else {}
    assert (reply.text, reply.adjusted, reply.logprobs) == ("B", {field: instead} | with_it, None)
    assert len(server.requests) == 3


def test_a_number_that_is_no_bound_does_not_become_the_limit(serve):
    fault = error(400, "Error code: 400 - Unsupported parameter: 'max_tokens' with gpt-5 (request 731)", code="400")
    reply = complete(serve(lambda body: fault if "max_tokens" in body else "B").url, chat())
    assert reply.adjusted == {"max_tokens": None, "max_completion_tokens": 8192}


def test_a_limit_that_is_lowered_for_one_prompt_stays_whole_for_the_next(serve):
    def tgi(body):
        said = (
            "`inputs` tokens + `max_new_tokens` must be <= 9000. Given: 8900 `inputs` tokens and 8192 `max_new_tokens`"
        )
        return error(422, said) if prompt_of(body) == "long" and body["max_tokens"] > 100 else "B"

    server = serve(tgi)
    complete(server.url, chat("long"), chat("short"))
    assert [request["max_tokens"] for request in server.requests] == [8192, 100, 8192]


def test_a_limit_below_the_servers_least_is_raised(serve):
    fault = error(400, "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got 1.")
    server = serve(lambda body: "B" if body["max_tokens"] >= 16 else fault)
    assert complete(server.url, chat(max_tokens=1)).adjusted == {"max_tokens": 16}


def test_an_error_that_only_quotes_a_field_changes_no_later_request(serve):
    server = serve(lambda body: error(400, f"Bad input: {prompt_of(body)}") if "seed" in prompt_of(body) else "B")

    async def work(client):
        with pytest.raises(ApiError):
            await client.complete(chat("At what temperature does a seed stop growing?", seed=1))
        return await client.complete(chat(seed=1))

    assert with_client(server.url, work).adjusted is None


def test_one_temperature_out_of_range_leaves_the_others_alone(serve):
    server = serve(lambda body: error(400, "temperature: range: 0..1") if body.get("temperature", 1) > 1 else "B")
    with pytest.warns(UserWarning, match="temperature of 1.5"):
        assert complete(server.url, chat(temperature=1.5), chat()).adjusted is None


@pytest.mark.parametrize(
    "fault",
    [
        AZURE_FILTER,
        error(400, "Your request was rejected.", code="content_policy_violation"),
        error(403, "m requires moderation on OpenRouter. Your input was flagged for violence"),
        Raw(200, {"error": {"code": "content_filter", "message": "Refused."}}),
        Raw(200, {"choices": [{"message": {"content": "A"}, "finish_reason": "content_filter: RECITATION"}]}),
        Raw(200, {"choices": [{"message": {}, "finish_reason": "SAFETY"}]}),
    ],
)
def test_what_a_content_filter_stops_is_final_and_has_no_text(serve, fault):
    server = serve(lambda body: fault)
    reply = complete(server.url, chat())
    assert (reply.text, reply.finish, len(server.requests)) == ("", "filtered", 1)


def test_a_reply_that_vllm_ends_for_repetition_is_cut_off(serve):
    assert complete(serve(lambda body: completion(body, "A A A", "repetition")).url, chat()).cut_off


def test_thinking_that_is_counted_only_in_the_total_is_paid_for(serve, ask, write):
    usage = {"prompt_tokens": 100, "completion_tokens": 276, "total_tokens": 2506}
    server = serve(lambda body: completion(body, "B", usage=usage))
    receipt = ask(server, models=write("m.yaml", "m: {input_price: 0, output_price: 100}"))
    assert receipt.results()["completion_tokens"].tolist() == [2406] and receipt.cost == pytest.approx(0.2406)


def with_logprobs(logprobs):
    return lambda body: Raw(200, {"choices": [{"text": "B", "finish_reason": "length", "logprobs": logprobs}]})


def test_log_probabilities_are_read_without_the_unranked_and_with_equal_texts_added(serve):
    top = [("B", math.log(0.5)), (" B", -2), ("", math.log(0.1)), ("", math.log(0.2)), ("C", -9999), ("D", None)]
    entry = {"token": "B", "logprob": -0.7, "top_logprobs": [{"token": t, "logprob": p} for t, p in top]}
    server = serve(with_logprobs({"content": [entry]}))
    [token] = complete(server.url, chat(logprobs=True, top_logprobs=6)).logprobs
    assert (token.token, token.logprob) == ("B", -0.7)
    assert token.top == pytest.approx({"B": math.log(0.5), " B": -2, "": math.log(0.3)})
    assert complete(server.url, chat()).logprobs is None


def test_log_probabilities_of_raw_text(serve):
    server = serve(with_logprobs({"tokens": ["B"], "token_logprobs": [-1], "top_logprobs": [{"B": -1, "A": -2}]}))
    reply = complete(server.url, {"model": "m", "prompt": "?", "max_tokens": 1, "logprobs": True, "top_logprobs": 2})
    assert reply.logprobs[0].top == {"B": -1, "A": -2} and json.dumps(server.requests[0]["logprobs"]) == "2"


@pytest.mark.parametrize("logprobs", [None, {"content": None}, {"content": []}])
def test_log_probabilities_that_a_server_ignores_are_none(serve, logprobs):
    assert complete(serve(with_logprobs(logprobs)).url, chat(logprobs=True, top_logprobs=5)).logprobs is None


@pytest.mark.parametrize(
    ("page", "file"),
    [
        ({"data": [{"id": "/home/me/one.gguf", "owned_by": "llamacpp"}]}, "one.gguf"),
        ({"data": [{"id": "one.gguf"}, {"id": "two.gguf"}]}, None),
        ({"data": [{"id": "m", "owned_by": "vllm"}]}, None),
        ({"data": [3]}, None),
        ("no list", None),
    ],
)
def test_the_served_file_is_known_from_one_look_and_no_call(serve, page, file):
    server = listing(serve(), {"/v1/models": page})

    async def work(client):
        assert await client.served_file() == file and not server.requests
        await asyncio.gather(*(client.complete(chat()) for _ in range(3)))

    with_client(server.url, work)
    assert server.looked_up == ["/v1/models"] and len(server.requests) == 3


def test_a_server_that_is_not_there_serves_no_file():
    assert with_client(free_url(), lambda client: client.served_file()) is None


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "prompt is too long: 208310 tokens > 200000 maximum"),
        error(400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
        error(400, "The input (60 tokens) is longer than the model's context length (50 tokens)."),
        error(400, "maximum context length is 50 tokens; your prompt exceeds that even without any output tokens"),
        error(413, "Input exceeds the context window of this model"),
        error(400, too_long(60)),
        error(400, "request exceeds the available context size", type="exceed_context_size_error"),
        error(400, "the prompt is longer than the context length"),
        Raw(400, {"object": "error", "message": "maximum context length is 50 tokens"}),
        Raw(200, {"error": "Trying to keep the first 60 tokens when context length is 50"}),
    ],
)  # fmt: skip
def test_a_prompt_that_can_never_fit_overflows_at_once(serve, fault):
    server = serve(lambda body: fault)
    assert complete(server.url, chat()).finish == "context_overflow" and len(server.requests) == 1


def test_an_overflow_is_an_outcome_and_the_run_finishes(serve, ask):
    server = serve(lambda body: error(400, too_long(60)) if "number 1" in prompt_of(body) else "B")
    assert ask(server, 2).results()["outcome"].tolist() == ["answered", "context_overflow"]
    assert ask(server, 2).calls == 0


@pytest.mark.parametrize(("prompt_tokens", "limits"), [(1000, [8192, 1, 3096]), (5000, [8192, 1])])
def test_where_the_error_hides_the_prompts_length_one_token_finds_it(serve, prompt_tokens, limits):
    def vllm(body):
        limit = body["max_tokens"]
        if prompt_tokens + limit <= 4096:
            return completion(body, "B", usage={"prompt_tokens": prompt_tokens, "completion_tokens": 1})
        return error(
            400,
            f"This model's maximum context length is 4096 tokens. However, you requested {limit} output tokens and "
            f"your prompt contains at least {max(1, 4097 - limit)} input tokens.",
        )

    server = serve(vllm)
    assert complete(server.url, chat()).finish == ("stop" if prompt_tokens < 4096 else "context_overflow")
    assert [request["max_tokens"] for request in server.requests] == limits


def test_a_prompt_that_fits_gets_the_room_that_is_left(serve, ask):
    server = serve(lambda body: "B" if body["max_tokens"] <= 26 else error(400, too_long(24)))
    assert ask(server).results()["correct"].all() and server.requests[-1]["max_tokens"] == 26


def test_a_prompt_cut_in_silence_is_not_graded(serve):
    server = serve(lambda body: completion(body, "B", usage={"prompt_tokens": 2048, "completion_tokens": 1}))
    with pytest.warns(UserWarning, match="cuts long prompts"):
        assert complete(server.url, chat("word " * 5000)).finish == "context_overflow"


def test_half_a_surrogate_pair_does_not_lose_the_reply(serve, ask):
    assert ask(serve(lambda body: "The answer is B. \ud83d")).results()["correct"].all()


def test_missing_usage_is_unknown_and_an_empty_error_is_none(serve, ask):
    row = ask(serve(lambda body: completion(body, "B", usage=None, error={"message": "", "code": None}))).results()
    assert row["correct"].all() and row["prompt_tokens"].isna().all() and row["completion_tokens"].isna().all()


@pytest.mark.parametrize(
    ("asked", "answered", "same"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", False),
        ("llama3.2:1b-fp16", "llama3.2:1b-q4_K_M", False),
        ("llama3.2", "llama3.2:latest", True),
        ("llama3.2:1b", "llama3.2:3b", False),
        ("org/SmolLM2-360M-Instruct", "/home/me/model.gguf", True),
        ("org/SmolLM2-360M-Instruct", "SmolLM2-360M-Instruct-Q8_0.gguf", True),
        ("org/SmolLM2-360M-Instruct", "SmolLM2-135M-Instruct-Q8_0.gguf", False),
        ("qwen3-4b", "gemma-3-4b", False),
        ("qwen3-4b", "gemma-3-4b-Q4_K_M.gguf", False),
    ],
)
def test_another_model_than_the_one_asked_for_is_refused(serve, ask, out, asked, answered, same):
    server = serve(lambda body: completion(body, "B", model=answered))
    if same:
        assert ask(server, solver=asked).complete and "/home/me" not in everything_in(out)
    else:
        with pytest.raises(cgr.CgrError, match="answered"):
            ask(server, solver=asked)
        assert not list(out.glob("results/*/*/*"))


def test_a_resumed_run_refuses_another_file_behind_the_same_name(serve, ask):
    ask(serve(lambda body: completion(body, "B", model="one.gguf")))
    with pytest.raises(cgr.CgrError, match="one.gguf.*two.gguf"):
        ask(serve(lambda body: completion(body, "B", model="two.gguf")), limit=None, conditions="cot")


def test_requests_go_to_the_least_busy_url_and_skip_a_dead_one(serve, ask):
    quick, slow = serve(lambda body: "B"), serve(lambda body: time.sleep(0.3) or "B")
    assert ask(quick, 100, solver_url=[free_url(), slow.url, quick.url], concurrency=4).complete
    assert 0 < len(slow.requests) < len(quick.requests) and len(slow.requests + quick.requests) == 100


def test_a_proxy_in_the_environment_is_used_but_not_for_this_machine(serve, monkeypatch):
    proxy, local = serve(lambda body: "B"), serve(lambda body: "A")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    behind = local.url.replace("127.0.0.1", "127.0.0.2")
    assert complete(behind, chat()).text == "B" and proxy.paths == [f"{behind}/chat/completions"]
    assert complete(local.url, chat()).text == "A"


def test_a_compressed_reply_is_read_and_a_redirect_is_not_followed(serve):
    def compressed(body):
        return Raw(200, gzip.compress(json.dumps(completion(body, "B").body).encode()), {"Content-Encoding": "gzip"})

    server = serve(compressed)
    assert complete(server.url, chat()).text == "B"
    with pytest.raises(cgr.CgrError, match="URL"):
        complete(serve(lambda body: Raw(307, b"", {"Location": f"{server.url}/chat/completions"})).url, chat())
    assert len(server.requests) == 1


def test_a_server_that_never_answers_times_out(serve, ask):
    replies = iter([lambda: time.sleep(3) or "A"])
    server = serve(lambda body: next(replies, lambda: "B")())
    with pytest.warns(UserWarning, match="again from the start, after no reply within 1 s.*`request_timeout`"):
        assert ask(server, request_timeout=1).results()["answer"].tolist() == ["B"]


def test_the_key_is_sent_as_a_bearer_token(serve, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server = serve()
    complete(server.url, chat(), key_env="MY_KEY")
    assert (server.headers[0]["authorization"], server.headers[0]["content-type"]) == (
        f"Bearer {KEY}",
        "application/json",
    )


def test_openais_variables_go_to_no_other_server(serve, ask, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Other: {KEY}")
    server = serve()
    ask(server)
    assert KEY not in str(server.headers)
    with pytest.raises(cgr.CgrError, match="goes only to"):
        ask(server, solver_key_env="OPENAI_API_KEY")


@pytest.mark.filterwarnings("ignore:Incomplete")
@pytest.mark.parametrize("way", ["variable", "login", "query"])
def test_a_credential_reaches_its_server_and_is_written_nowhere(serve, ask, out, monkeypatch, way):
    monkeypatch.setenv("MY_KEY", KEY)
    server = serve(lambda body: "B" if "number 0" in prompt_of(body) else error(400, f"bad request by {KEY}"))
    given = {
        "variable": {"solver_key_env": "MY_KEY"},
        "login": {"solver_url": server.url.replace("//", f"//me:{KEY}@")},
        "query": {"solver_url": f"{server.url}?key={KEY}"},
    }[way]
    receipt = ask(server, 2, **given)
    assert (
        KEY in str([server.headers, server.paths])
        or server.headers[0]["authorization"] == "Basic bWU6ZmFrZS1rZXktb3R0ZXI="
    )
    assert server.paths[0].startswith("/v1/chat/completions")
    with pytest.raises(cgr.CgrError) as caught:
        server.script = lambda body: error(401, f"Incorrect key {KEY}")
        ask(server, 2, **given)
    assert KEY not in everything_in(out) + repr(receipt) + "".join(traceback.format_exception(caught.value))


SECRET = 'zq-Wombat/Quokka+"Dingo"=7Emu9'


@pytest.mark.parametrize("place", ["variable", "extra"])
@pytest.mark.parametrize(
    "echo",
    [
        SECRET,
        json.dumps(SECRET).replace("/", "\\/").replace("+", "\\u002b"),
        quote(SECRET, safe=""),
        f"{SECRET[:7]}...{SECRET[-4:]}",
        f"{SECRET[:8]}********{SECRET[-4:]}",
        f"{SECRET[:20]} (shortened)",
        f"the key ending in {SECRET[-4:]}",
    ],
)
def test_a_key_that_the_server_echoes_in_any_form_is_masked(serve, monkeypatch, place, echo):
    monkeypatch.setenv("MY_KEY", SECRET)
    entry = {"key_env": "MY_KEY"} if place == "variable" else {"extra": {"provider": {"api_key": SECRET}}}
    with pytest.raises(cgr.CgrError, match="Incorrect key .* for this project") as caught:
        complete(serve(lambda body: error(401, f"Incorrect key {echo} for this project")).url, chat(), **entry)
    assert not any(part in str(caught.value) for part in ("zq-", "Womb", "Quok", "Dingo", "Emu9"))


def test_a_changed_request_does_not_bring_its_extras_into_the_reply(serve):
    server = serve(lambda body: GEMINI_SEED if "seed" in body else "B")
    assert complete(server.url, chat(seed=1, api_key=KEY), extra={"api_key": KEY}).adjusted == {"seed": None}


def test_an_entry_gives_a_model_its_id_sampling_extras_and_prices(serve, ask, write):
    server = serve(lambda body: completion(body, "B", usage={"prompt_tokens": 100, "completion_tokens": 10}))
    entry = {"id": "x", "url": server.url, "top_p": 0.5, "input_price": 2, "output_price": 10}
    entry["extra"] = {"chat_template_kwargs": {"enable_thinking": False}}
    receipt = ask(server, solver="2.10", solver_url=None, models=write("m.yaml", f"2.10: {json.dumps(entry)}"))
    sent = server.requests[0]
    assert (sent["model"], sent["top_p"]) == ("x", 0.5) and sent["chat_template_kwargs"]["enable_thinking"] is False
    assert receipt.results()[["solver", "cost"]].values.tolist() == [["2.10", pytest.approx(0.0003)]]
