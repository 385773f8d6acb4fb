"""What a provider's error means, in our own words, since a server's may quote a user's text."""

import re
from collections.abc import Mapping

from rsi_pipeline._util.errors import CallFailed, Filtered, TooLong

LONGEST_RETRY_AFTER = 120
FILTER = "the provider's content filter refused it"
REFUSAL = "the model refused to answer"
NO_COMPLETION = "its answer is not a chat completion"
CHECK_SETTINGS = "Check its name, address and key"
_FILTER = re.compile(
    r"content_?filter|content_?policy|content management policy|invalid_prompt|moderation"
    r"|flagged|guardrail|data_inspection_failed"
)
_TOO_LONG = re.compile(
    r"context.?(length|window|size)|(prompt|input) is too long|request too large"
    r"|input token count"
)
_NO_MONEY = re.compile(r"insufficient_quota|credit balance|spend.limit|api usage limits")
_NO_KEY = re.compile(r"api.key not valid|api_key_invalid")
_CODE = re.compile(r"""["'](?:code|param)["']: ?["']([a-z_][\w.\[\]]{0,40})["']""")


class Refused(CallFailed):
    """The endpoint gave no completion."""

    def __init__(
        self, cause: str, status: int | None = None, retry_after: float = 0, fix: str = ""
    ) -> None:
        """`fix` tells the user what to do, and is set only if every other call would fail too."""
        super().__init__(cause)
        self.status, self.retry_after = status, retry_after
        self.fix = fix or (CHECK_SETTINGS if status in (401, 403, 404) else "")
        self.worth_retrying = status not in (400, 413, 422)
        self.is_rate_limit = status == 429 and not self.fix


class Adjusted(CallFailed):
    """The server refused something that the next request does without."""


def meaning_of(status: int, said: str, headers: Mapping[str, str]) -> CallFailed:
    said = said.lower()
    if status in (400, 403, 451) and _FILTER.search(said):
        return Filtered(FILTER)
    if status == 402 or (status in (400, 403, 429) and _NO_MONEY.search(said)):
        fix = "Add credit, or raise the account's limit"
        return Refused("its account has no credit left", status, fix=fix)
    if status == 429 and re.search(r"per.?day", said) and "request too large" not in said:
        return Refused("its quota for the day is spent", status, fix="Run again tomorrow")
    if status == 413 or (status in (400, 422, 429) and _TOO_LONG.search(said)):
        return TooLong("the request does not fit the model's context")
    codes = ", ".join(dict.fromkeys(_CODE.findall(said)))
    cause = f"it answered HTTP {status}" + (f" ({codes})" if codes else "")
    fix = CHECK_SETTINGS if _NO_KEY.search(said) else ""  # Gemini's status for that is 400
    return Refused(cause, status, min(_wait(said, headers), LONGEST_RETRY_AFTER), fix)


def _wait(said: str, headers: Mapping[str, str]) -> float:
    if found := re.search(r'"retrydelay": ?"(\d+(?:\.\d+)?)s"', said):
        return float(found[1])
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * seconds
    return 0
