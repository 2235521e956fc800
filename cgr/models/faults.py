"""What a server's error means, and so what the client does next."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Literal

Remedy = Literal[
    "retry",
    "slow_down",  # retry, with fewer requests in flight
    "timed_out",  # likewise, but only `retries` times: the server may be slow, or may hang
    "wait",  # retry for as long as a model may load
    "adjust",  # the request is at fault: change the field that the error names, if it names one
    "overflow",  # the prompt, alone or with the reply's limit, is longer than the model's context
    "filtered",  # a content filter refuses this prompt, and always will
    "stop",  # no call can succeed until the user acts
]

_BILLING = r"insufficient_quota|credit.balance|(spend|usage).limit_exceeded|insufficient (credits?|balance)"
_ALLOWANCE = r"rate.?limit|\bper.?(min|hour|day)|\b[tr]p[md]\b|quota|allowance|\btier\b"
_DAILY = r"per.?day|\bdaily\b"
_FILTER = (
    r"content.?(filter|policy|management policy)|responsibleaipolicy|prohibited_content"
    r"|(was|been) flagged|data_inspection_failed|content exists risk"
)
_CONTEXT = r"context.(length|window|size|limit)|max_model_len|maximum model length|input token count"
_EXCEEDED = r"exceed|(longer|larger|greater) than|too (long|large)|maximum context|overflow|not enough|keep the first"
_TOO_LONG = r"(prompt|input) is too long|`inputs` (tokens \+ `max_new_tokens` must be|must have less than)"
_NO_MODEL = r"model_not_found|(unknown|invalid|not a valid|no such) model|model.{0,120}(not found|does not exist)"


class Fault(Exception):
    """`said` is the server's own text, and `advice` ours."""

    def __init__(self, remedy: Remedy, advice: str, said: str = "", retry_after: float = 0.0) -> None:
        super().__init__(f"{advice} {said}".strip())
        self.remedy = remedy
        self.said = said
        self.retry_after = retry_after


def classify(status: int, text: str, headers: Mapping[str, str]) -> Fault:
    said = " ".join(text[:8000].split())
    retry_after = _retry_after(headers)
    remedy, advice = _remedy(status, said.lower(), retry_after)
    return Fault(remedy, f"{advice} HTTP {status}:", said, retry_after)


def _remedy(status: int, said: str, retry_after: float) -> tuple[Remedy, str]:
    if status == 402 or re.search(_BILLING, said):
        return "stop", "the account is out of credit or quota; see to its billing."
    if status in (400, 403, 422, 451) and re.search(_FILTER, said):
        return "filtered", ""
    if status == 403 and re.search("moderation|flagged", said):
        return "filtered", ""
    if status == 403 and "logprobs" in said:
        return "adjust", ""
    if status in (401, 403) or (status == 400 and re.search(r"api.key.(not valid|invalid|expired)", said)):
        return "stop", "the server refused the key; check the variable that `key_env` names."
    if (status == 413 and re.search(_ALLOWANCE, said)) or (status == 429 and "request too large" in said):
        return "stop", "one request is above the account's allowance; raise that, or lower `max_tokens`."
    if status == 429:
        if re.search(_DAILY, said) and not retry_after:
            return "stop", "the account's daily allowance is used up; run this again when it is renewed."
        return "slow_down", ""
    if "context size has been exceeded" in said:  # llama.cpp's slots share a window, and together they filled it
        return "slow_down", ""
    if (status in (400, 413, 422) and is_overflow(said)) or "exceed_context_size" in said:
        return "overflow", ""
    if status == 413:
        return "stop", "the server, or a proxy before it, limits the size of a request; raise that limit."
    if status < 500 and re.search(_NO_MODEL, said):
        return "stop", "the server does not know this model."
    if status in (404, 405) or 300 <= status < 400 or "unexpected endpoint" in said:
        return "stop", "the URL or the model's name is wrong; a URL usually ends in /v1."
    if status == 407:
        return "stop", "the proxy wants a login."
    if status == 503 and "loading" in said:
        return "wait", ""
    if status in (408, 409) or status >= 500:
        return "retry", ""
    return "adjust", ""


def is_overflow(said: str) -> bool:
    """An overflow is scored against the model, so a mere mention of the context is not enough."""
    said = said.lower()
    if re.search(rf"{_ALLOWANCE}|memory|failed to load", said):
        return False
    return bool(re.search(_TOO_LONG, said) or (re.search(_CONTEXT, said) and re.search(_EXCEEDED, said)))


def status_within(code: object, said: str) -> int:
    """The status of an error that came inside an HTTP 200."""
    if str(code).isdigit() and 400 <= int(str(code)) < 600:
        return int(str(code))
    return 400 if is_overflow(said) or re.search(_FILTER, said, re.I) else 500


def _retry_after(headers: Mapping[str, str]) -> float:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers.get("retry-after", "0")
        return float(value) if ":" not in value else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0.0
