"""How much a model is shown and may write, going by its context and the budget."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from rsi_pipeline._util.errors import TooLong
from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN
from rsi_pipeline.config import Budget, Model
from rsi_pipeline.config.loop import SHORT_VIEW
from rsi_pipeline.models.profiles import profile_of
from rsi_pipeline.models.replies import Reply

LOCAL_ANSWER, ANSWER, THINKING, LONGEST_REPLY = 1024, 4096, 8192, 65_536  # tokens
LONG_VIEW = 400_000  # characters. A longer trace is shortened to limit its cost
# One call's share of a cap on tokens or dollars. It reserves its whole limit until it ends.
SHARE_WRITTEN, SHARE_READ = 0.05, 0.005
Result = TypeVar("Result")


def first_limit(model: Model, budget: Budget) -> int:
    """Tokens that a reply may have. Providers count thinking among them."""
    if model.is_local:
        return model.max_tokens or LOCAL_ANSWER
    profile = profile_of(model)
    wanted = (model.max_tokens or ANSWER) + max(profile.room_to_think, THINKING * profile.reasons)
    affordable = _affordable(model, budget, SHARE_WRITTEN, "output")
    usual = min(affordable, (profile.context or math.inf) / 4)
    least = (model.max_tokens or min(LOCAL_ANSWER, usual * 2)) + profile.room_to_think
    if profile.told_context:
        least = min(least, profile.told_context / 2)
    return int(min(wanted, max(usual, least), profile.most_written or math.inf))


def own_limit(request: dict[str, Any]) -> int | None:
    return request.get("max_completion_tokens") or request.get("max_tokens")


def next_limit(model: Model, limit: int, reply: Reply) -> int | None:
    """A higher limit for a reply that was cut off: repeatedly for thinking, once for an answer."""
    may_grow = reply.thinking or (not model.max_tokens and limit <= ANSWER)
    if model.is_local or not (reply.cut_off and may_grow):
        return None
    profile, samples = profile_of(model), 1 + len(reply.others)
    if model.max_tokens and (reply.tokens_out - reply.thinking) / samples > 4 * model.max_tokens:
        return None
    left = (profile.context or math.inf) - reply.tokens_in - 1
    more = int(min(max(3 * limit, ANSWER), LONGEST_REPLY, profile.most_written or math.inf, left))
    return more if more > limit else None


def make_room(model: Model, reply: Reply) -> None:
    """Raises the limit after a reply needed a second try, so the next is not paid for twice."""
    profile, thinking = profile_of(model), reply.thinking // (1 + len(reply.others))
    profile.room_to_think = max(profile.room_to_think, min(2 * thinking, LONGEST_REPLY // 2))


def view_of(model: Model, budget: Budget) -> int:
    """Characters of a trace that a model is shown, where it need not read all of it."""
    if model.is_local:
        return SHORT_VIEW
    affordable = _affordable(model, budget, SHARE_READ, "input") * CHARACTERS_PER_TOKEN
    fitting = (profile_of(model).context or math.inf) / 2 * CHARACTERS_PER_TOKEN
    return int(min(max(affordable, SHORT_VIEW), fitting, LONG_VIEW))


def within(view: int, work: Callable[[int], Result]) -> Result:
    """Tries `work` with ever smaller views until it fits the model's context."""
    try:
        return work(view)
    except TooLong:
        if view <= SHORT_VIEW / 4:
            raise
        return within(view // 4 if view > 4 * SHORT_VIEW else view // 2, work)


def _affordable(model: Model, budget: Budget, share: float, side: str) -> float:
    price = budget.dollars and getattr(profile_of(model).price, side, 0)
    for_dollars = budget.dollars / price * 1e6 if budget.dollars and price else math.inf
    return share * min(budget.tokens or math.inf, for_dollars)
