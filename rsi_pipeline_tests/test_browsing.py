"""The first page, the list of traces, and the way back after signing in."""

import re
from html import unescape

import httpx
import pytest

from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.loop.follow.slope import slope_of
from rsi_pipeline.web import plots
from rsi_pipeline_tests.support.browser import serving
from rsi_pipeline_tests.support.endpoint import RULES, TITLES
from rsi_pipeline_tests.support.shop import HELDOUT, PROMPT, git, numbers, row, week

SEEN = numbers("train", "dev")
DOWN = {"value": "down", "comment": "Zebra"}


@pytest.fixture
def visitor(shop):
    with serving(shop.folder) as url, httpx.Client(base_url=url, timeout=None) as client:
        yield client


def text_of(response):
    main = response.text.partition("<main>")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", main)).split())


def found(visitor, **filters):
    page = visitor.get("/agents/shop/traces", params=filters).text
    return {int(n) for n in re.findall(r'href="/agents/shop/trace\?id=t(\d+)"', page)}


def test_each_filter_finds_its_traces_and_never_a_held_out_one(shop, each_store, visitor, rsi):
    a, b, c, d = SEEN[:4]
    shop.log(
        [row(a, "refund", 2), row(b, "parcel", prompt_version="v2"), row(HELDOUT[0], "refund")]
    )
    shop.log([row(c, "password", input={"message": "Где мой Пароль? 100%"}, feedback=DOWN)])
    shop.log([row(d, "password", reference=None)])
    shop.observe()
    issues = {i["title"]: i["id"] for i in rsi("issues", shop.folder, "--json").json["issues"]}
    assert found(visitor) == {a, b, c, d}
    for filters, due in [
        ({"q": "REFUND about"}, {a}),
        ({"q": "пароль"}, {c}),
        ({"q": "%"}, {c}),
        ({"q": "zebra"}, {c}),
        ({"q": "' OR 1=1 --"}, set()),
        ({"week": str(week(2))}, {a}),
        ({"score": "low", "dimension": "queue"}, {a, b}),
        ({"score": "passed"}, {c}),
        ({"issue": issues[TITLES["parcel"]]}, {b}),
        ({"feedback": "disliked"}, {c}),
        ({"version": "v2"}, {b}),
        ({"version": "v2", "q": "refund"}, set()),
    ]:
        assert found(visitor, **filters) == due, filters
    rsi("issues", shop.folder, "--merge", *issues.values())
    assert found(visitor, issue=issues[TITLES["parcel"]]) == {a, b}
    assert visitor.get("/agents/shop/traces?week=never").status_code == 404
    assert visitor.get(f"/agents/shop/trace?id=t{HELDOUT[0]}").status_code == 404


def test_the_next_page_keeps_the_filters(shop, visitor):
    shop.log(row(n, "refund" if n % 3 else "parcel") for n in SEEN[:120])
    shop.observe()
    link = re.search(r'href="([^"]*)" rel="next"', visitor.get("/agents/shop/traces?q=refund").text)
    assert unescape(link[1]) == "?q=refund&page=2"
    both = found(visitor, q="refund") | found(visitor, q="refund", page=2)
    assert both == {n for n in SEEN[:120] if n % 3}


def test_a_trace_has_its_own_address_and_its_text_stays_text(shop, visitor):
    name, said = "a/b?c=<i>", {"value": 2, "comment": "<script>no</script>"}
    shop.log([row(SEEN[0], "refund", id=name, feedback=said)])
    shop.observe()
    link = re.search(r'class="row" href="([^"]*)"', visitor.get("/agents/shop/traces").text)
    page = visitor.get(unescape(link[1]))
    assert "<script>no" not in page.text
    for part in (name, "queue: 0.0", TITLES["refund"], "feedback: 2 <script>no</script>"):
        assert part in text_of(page)


def test_the_first_page_and_the_slope_follow_an_edit(shop, visitor, monkeypatch):
    def log(start, prompt, ago):
        shop.log(row(n, None, ago, prompt) | {"prompt": prompt} for n in range(start, start + 120))

    assert "There are no traces yet" in text_of(visitor.get("/"))
    shop.use_git()
    log(0, PROMPT, 3)
    trial = shop.propose()
    first = text_of(visitor.get("/"))
    assert re.search(f"Too early to say.*{TITLES['refund']}.*{TITLES['parcel']}.*Merge or", first)
    issue = text_of(visitor.get(f"/agents/shop/issues/{trial.candidate.rules[0].issue.id}"))
    assert re.search(f"accepted, and open.*Kept: {RULES['refund']}.* 3 of \\d+ traces", issue)

    git(shop.folder, "merge", trial.proposal.branch)
    log(120, PROMPT, 1)
    log(240, trial.candidate.prompt, 0)
    shop.round()
    assert "Better Quality is 75.0" in text_of(visitor.get("/"))
    with shop.session() as run:
        slope = slope_of(run.agent, run.store)
    assert [(each.day, each.is_revert) for each in slope.merges] == [(week(0), False)]
    monkeypatch.setattr(plots, "_picture", lambda figure, _: figure)
    (axes,) = plots.quality(slope, "svg").axes
    drawn = {each.get_label(): each for each in (*axes.collections, *axes.lines)}
    (a, b), (c, _) = drawn[f"Prompt {version_of(PROMPT)}"].get_segments()
    assert (b[0] - a[0], c[0] - b[0], "Merge" in drawn) == (7, 7, True)
    undone = slope.but(merges=[each.but(is_revert=True) for each in slope.merges])
    assert "Revert" in [line.get_label() for line in plots.quality(undone, "svg").axes[0].lines]


@pytest.mark.parametrize(
    ("asked", "reached"),
    [("/agents/shop/traces?q=a+b", "/agents/shop/traces?q=a+b"), ("//example.com/agents/", "/")],
)
def test_signing_in_returns_to_the_link_if_it_is_ours(shop, monkeypatch, asked, reached):
    monkeypatch.setenv("RSI_UI_TOKEN", token := "a long enough secret")
    with serving(shop.folder) as url, httpx.Client(base_url=url, timeout=None) as visitor:

        def send(page, **more):
            form = dict(re.findall(r'name="(csrf_token|next)" value="(.*?)"', page.text))
            return visitor.post("/sign-in", data=form | more)

        is_ours = asked == reached
        again = send(visitor.get(asked if is_ours else "/"), token="wrong")
        done = send(again, token=token, **({} if is_ours else {"next": asked}))
    assert done.headers["location"] == reached
