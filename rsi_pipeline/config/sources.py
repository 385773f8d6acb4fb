"""Where traces come from, and what is taken out of them."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rsi_pipeline.config.settings import Address, Regex, Settings, Variable

MIDDLES, STRAY_SHARE = {1: 0.5, 5: 3, 10: 5.5}, 0.05  # by the top of the scale
USERS_SCORE = r"feedback|thumb|\b(user)?(rating|stars|vote|csat|satisfaction|liked?)\b|user ?score"


def _matches_something(pattern: str) -> str:
    if re.search(pattern, ""):
        raise ValueError("the regular expression matches empty text")
    return pattern


class Redaction(Settings):
    enabled: bool = True
    patterns: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z_]*$")],
        Annotated[Regex, AfterValidator(_matches_something)],
    ] = {}
    """Your own regular expressions, each under the name that its stand-ins get."""
    keep: list[str] = []
    """Values that stay as they are, such as your own support address."""


class UsersFeedback(Settings):
    names: list[str] = []
    """The scores that users give. Default: names such as `user-feedback`, `thumbs` or `rating`."""
    middle: float | None = None
    """A lower number is a dislike, and a higher one a like. Default: found from the numbers."""

    def counts(self, name: str) -> bool:
        if self.names:
            return name in [*self.names, "feedback"]
        return bool(re.search(USERS_SCORE, re.sub(r"[\W_]", " ", name.lower())))

    def middle_of(self, times: Mapping[float, int]) -> float:
        """`times` counts each number. A few stray ones do not change the scale."""
        if self.middle is not None:
            return self.middle
        usual = (1 - STRAY_SHARE) * sum(times.values())
        fitting = (
            middle
            for top, middle in MIDDLES.items()
            if sum(n for number, n in times.items() if number <= top) >= usual
        )
        lowest, highest = min(times, default=0), max(times, default=0)
        return 0 if lowest < 0 and highest <= -lowest else next(fitting, 50)


class Langfuse(Settings):
    url: Address = "https://cloud.langfuse.com"
    version: Literal[3, 4] = 4
    """The server's. Langfuse Cloud is 4."""
    environment: str | None = None
    """Pull only this environment's traces."""
    page_size: int = Field(100, ge=1, le=1000)
    """Lower it if a page passes Langfuse's 5 MB."""
    public_key_env: Variable = "LANGFUSE_PUBLIC_KEY"
    secret_key_env: Variable = "LANGFUSE_SECRET_KEY"


class PolledSources(Settings):
    """These keys of `agent.yaml` each turn on the module of that name in `loop/ingest/sources`."""

    langfuse: Langfuse | None = None
    """A Langfuse project to pull traces from."""
