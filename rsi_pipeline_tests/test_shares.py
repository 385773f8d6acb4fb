"""How a run's budget is divided among its steps."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from rsi_pipeline._util.errors import BudgetSpent
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Cost
from rsi_pipeline.loop.budget import Costs, Plan

CALL = np.array([1, 100, np.nan])


def plan_for(shop, calls, limits=None):
    """Each piece of work takes one call. `limits` collects what the gateway is held to."""
    shop.configure(budget={"calls": calls}, search={"dev_rows": 100})
    ledger = SimpleNamespace(spent=lambda *_: Cost())
    gateway = SimpleNamespace(spending=lambda share: nullcontext(limits.append(share)))
    return Plan(load_agent(shop.folder).config, ledger, gateway, lambda: Costs(*[CALL] * 5))


def test_a_step_that_spends_its_share_ends_and_the_run_goes_on(shop):
    with plan_for(shop, 5000, limits := []).share("l1") as share:
        raise BudgetSpent("Spent.")
    assert (share.is_spent, limits) == (True, [0.3])


def test_a_budget_that_is_too_small_to_divide_stops_the_run(shop):
    with pytest.raises(BudgetSpent), plan_for(shop, 20, limits := []).share("l1"):
        raise BudgetSpent("Spent.")
    assert limits == [1]


@pytest.mark.parametrize(("calls", "dev_rows", "rollouts"), [(5000, 100, 400), (1004, 31, 125)])
def test_the_search_shrinks_to_fit_its_share(shop, calls, dev_rows, rollouts):
    settings, allowed = plan_for(shop, calls).search()
    assert (settings.dev_rows, allowed) == (dev_rows, rollouts)
