import re
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from rsi_pipeline.core.records import Diagnosis, Issue
from rsi_pipeline.web.render import marked
from rsi_pipeline_tests.support.browser import chromium, serving
from rsi_pipeline_tests.support.endpoint import TITLES
from rsi_pipeline_tests.support.shop import JUDGED, partial_credit, row, trace, week

SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'> [a](javascript:1) `|"
TABS = ["Scorecard", "Traces", "Slope", "Proposals", "Agreement", "Review"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def url(shop):
    with serving(shop.folder) as address:
        yield address


@pytest.fixture
def page(browser):
    """Any error in the console, a blocked script or a failed request included, fails the test."""
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", errors.append)
        yield page
        assert not errors


def click(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def enter(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def sign_in(page, name="Ada"):
    click(page, "Review")
    page.get_by_label("Your name").fill(name)
    enter(page)


def assert_only_text(page):
    assert SCRIPT[:40] in page.inner_text("main")
    assert page.evaluate("window.ran") is None
    assert not page.locator("main script, img[src=x], a[href^=javascript]").count()


def assert_plots(page, number):
    widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
    assert len(widths) == number
    assert all(widths)


def test_every_page_of_an_empty_store_says_what_to_do(page, url, rsi, shop, tmp_path):
    page.goto(f"{url}/agents/shop/")
    hints = ["no traces yet", "0 traces", "No week is scored"]
    hints += ["found a candidate yet", "uncalibrated", "name"]
    for tab, hint in zip(TABS, hints, strict=True):
        click(page, tab)
        expect(page.locator("main")).to_contain_text(hint)
    assert "127.0.0.1:3000" in page.get_by_role("link", name="Dagster").get_attribute("href")
    sign_in(page)
    enter(page)
    expect(page.get_by_role("status")).to_contain_text("no scores to review")
    assert (
        "no traces yet"
        in (tmp_path / rsi("report", shop.folder, "--json").json["path"]).read_text()
    )


def test_a_trace_that_holds_a_script_stays_text_everywhere(
    page, url, shop, endpoint, rsi, tmp_path
):
    shop.rubric(JUDGED)
    message = {"message": f"A REFUND, {SCRIPT}"}
    shop.log(
        row(
            n,
            "refund",
            id=f"{SCRIPT}{n}",
            input=message | {"topic": "refund", "case": n},
            prompt_version=SCRIPT,
        )
        for n in range(100)
    )
    shop.traffic(40, start=100, topic="password")
    endpoint.script["name"] = lambda _: {"title": SCRIPT}
    endpoint.script["agent"] = lambda r: {
        "queue": "account"
        if "password" in r.text
        else "billing"
        if "billing" in r.text
        else "general"
    }
    shop.observe()
    shop.review(partial_credit, size=20, note=SCRIPT)
    assert shop.propose()

    page.goto(f"{url}/agents/shop/")
    assert_only_text(page)
    click(page, SCRIPT[:20])
    assert_only_text(page)
    expect(page.locator("article mark").first).to_have_text("REFUND")
    for tab, plots in {"Slope": 1, "Agreement": 1, "Proposals": 0}.items():
        click(page, tab)
        assert_plots(page, plots)
    page.locator("td a").click()
    expect(page.locator("h1")).to_contain_text("Improve the shop prompt")
    assert_plots(page, 1)
    sign_in(page, SCRIPT)
    assert_only_text(page)

    rsi("report", shop.folder)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report := (tmp_path / "report.html").as_uri())
    assert_only_text(page)
    assert_plots(page, 3)
    page.get_by_role("link", name=SCRIPT[:20]).click()
    expect(page.locator(":target")).to_have_text(SCRIPT)
    assert [address for address in requests if not address.startswith("data:")] == [report]
    assert not page.locator("form, script").count()


def test_a_review_is_given_by_keyboard_before_the_judges_score_is_sent(page, url, shop):
    open_review(page, url, shop)
    first = page.locator("summary").inner_text()
    with page.expect_navigation():
        page.keyboard.press("s")
    assert page.locator("summary").inner_text() != first
    assert "The queue is wrong" not in page.content()
    answer = url + page.locator("form").get_attribute("action")
    assert "The queue is wrong" not in page.request.get(answer).text()

    page.keyboard.press("2")
    page.keyboard.press("n")
    page.keyboard.type("Near, 3 of 5")
    enter(page)
    expect(page.locator("form")).to_contain_text("The queue is wrong")
    enter(page, "j")
    expect(page.locator("legend")).to_contain_text("Which level")
    token = page.locator("[name=csrf_token]").input_value()
    assert (
        "first answer stands"
        in page.request.post(answer, form={"csrf_token": token, "level": 1}).text()
    )
    with shop.session() as session:
        given = [(r.reviewer, r.level, r.note, r.cause) for r in session.store.reviews.all()]
    assert given == [("Ada", 2, "Near, 3 of 5", cause) for cause in (None, "judge")]


def test_an_issue_is_renamed_merged_and_dismissed(page, url, shop, rsi):
    shop.traffic(40)
    shop.observe()
    page.goto(f"{url}/agents/shop/")
    click(page, TITLES["parcel"])
    page.get_by_label("Issue to merge into").select_option(index=1)
    click(page, "Merge into it", "button")
    expect(page.locator("main")).to_contain_text(f"Merged into this: {TITLES['parcel']}")
    page.get_by_label("Title").fill("Misroutes")
    click(page, "Rename", "button")
    click(page, "Dismiss", "button")
    card = rsi("issues", shop.folder, "--json").json
    assert (card["issues"], [issue["title"] for issue in card["dismissed"]]) == ([], ["Misroutes"])
    click(page, "Separate", "button")
    assert len(rsi("issues", shop.folder, "--json").json["issues"]) == 1


@pytest.mark.slow
def test_ten_thousand_traces_make_small_pages(page, url, shop, rsi, tmp_path):
    traces = [trace(n, topic="refund", ago=1 + n % 4) for n in range(10_000)]
    about = {"dimension": "queue", "cause": "prompt"}
    with shop.session() as session:
        session.store.traces.add(traces)
        scores = [session.judge.score_all(each)[0] for each in traces]
        for ago in range(4):
            session.store.findings.save_scores(week(ago + 1), scores[ago::4])
        session.store.findings.add_issues(
            [Issue(id=f"i{n}", title=f"Issue {n}", summary="", **about) for n in range(200)]
        )
        about |= {"judge": scores[0].judge, "sentence": "Misrouted.", "quotation": "refund"}
        shown = session.store.traces.between(*session.store.window(), heldout=False)
        session.store.findings.save_diagnoses(
            [
                Diagnosis(trace_id=t.id, issue_id=f"i{n % 200 * (n % 2)}", **about)
                for n, t in enumerate(shown)
            ]
        )
    page.goto(f"{url}/agents/shop/")
    expect(page.locator(".tiles")).to_contain_text("10,000")
    click(page, "Issue 0")
    expect(page.locator("article")).to_have_count(3)
    click(page, "All its traces")
    click(page, "Next")
    expect(page.locator(".row")).to_have_count(50)
    sign_in(page)
    enter(page)
    for tab in TABS:
        click(page, tab)
        assert len(page.content()) < 200_000
    assert not rsi("report", shop.folder).error
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


def test_another_site_can_neither_write_nor_read(url, shop, rsi):
    shop.traffic(20)
    shop.observe()
    issue = (
        f"{url}/agents/shop/issues/{rsi('issues', shop.folder, '--json').json['issues'][0]['id']}"
    )
    with httpx.Client(timeout=None) as visitor:
        visitor.get(issue)
        others = re.search(r'csrf_token" value="(.*?)"', httpx.get(issue, timeout=None).text)[1]
        for form in ({}, {"csrf_token": others}):
            assert visitor.post(issue, data=form | {"action": "dismiss"}).status_code == 400
    assert not rsi("issues", shop.folder, "--json").json["dismissed"]
    rebound = httpx.get(issue, timeout=None, headers={"Host": "attacker.example"})
    assert (rebound.status_code, "refund" in rebound.text) == (400, False)


def test_beyond_loopback_the_pages_need_a_token(browser, shop, rsi, monkeypatch):
    assert "set RSI_UI_TOKEN" in rsi("ui", shop.folder, "--host=0.0.0.0", "--pages-only").error
    monkeypatch.setenv("RSI_UI_TOKEN", token := "a long enough secret")
    with serving(shop.folder) as url, browser.new_context() as context:
        page = context.new_page()
        assert page.goto(f"{url}/agents/shop/slope").status == 401
        for given, title in (("a wrong one", "Sign in"), (token, "Slope")):
            page.get_by_label("The token").fill(given)
            enter(page)
            expect(page.locator("h1")).to_have_text(title)


@pytest.mark.parametrize(
    ("value", "quotation", "mark"),
    [
        ("My <b>PARCEL</b> is late", "parcel b is", "PARCEL&lt;/b&gt; is"),
        ({"a": [{"city": "Oslo", "days": 2}]}, '"Oslo", "days": 2', "Oslo\n    days: 2"),
        ("x " * 9000 + "the end", "the end", "the end"),
    ],
)
def test_a_quotation_is_marked_however_it_was_copied(value, quotation, mark):
    assert f"<mark>{mark}</mark>" in marked(value, quotation)


def status(page):
    return page.get_by_role("status").inner_text()


def open_review(page, url, shop):
    shop.rubric(JUDGED)
    shop.traffic(12, topic="refund")
    shop.observe()
    page.goto(f"{url}/agents/shop/")
    sign_in(page)
    enter(page)


def open_cluster(page, url, lane):
    page.goto(f"{url}/agents/shop/triage/{lane.clusters()[0].id}")
    page.get_by_label("Your name").fill("Grace")


def reviews(shop):
    with shop.session() as session:
        return [(review.reviewer, review.note) for review in session.store.reviews.all()]


@pytest.mark.parametrize("shown", ["parcel", "refund"])
def test_an_issue_that_was_merged_since_its_page_loaded_is_not_dismissed(
    page, url, shop, rsi, shown
):
    shop.traffic(40)
    shop.observe()
    page.goto(f"{url}/agents/shop/")
    click(page, TITLES[shown])
    ids = {i["title"]: i["id"] for i in rsi("issues", shop.folder, "--json").json["issues"]}
    rsi("issues", shop.folder, "--merge", ids[TITLES["parcel"]], ids[TITLES["refund"]])
    click(page, "Dismiss", "button")
    assert not rsi("issues", shop.folder, "--json").json["dismissed"]
    assert "Nothing was changed" in status(page)

    page.get_by_label("Title").fill("My own title")
    rsi("issues", shop.folder, "--rename", ids[TITLES["refund"]], "Theirs")
    click(page, "Rename", "button")
    assert (page.inner_text("h1"), "My own title" in status(page)) == ("Theirs", True)
    assert "merged into" in rsi("issues", shop.folder, "--dismiss", ids[TITLES["parcel"]]).error


def test_a_second_click_on_a_retry_that_fails_shows_the_failure(page, url, lane, hook):
    lane.configure(retry={"webhook_env": "HOOK"})
    lane.fail("a")
    lane.tick()
    hook.status, tabs = 400, [page, page.context.new_page(), page.context.new_page()]
    for tab in tabs:
        open_cluster(tab, url, lane)
    for tab in tabs[:2]:
        click(tab, "Retry", "button")
    assert "The retry failed" in status(tabs[1])
    assert status(tabs[1]) == status(page)
    click(tabs[2], "Dismiss", "button")
    assert "Nothing was done" in status(tabs[2])
    assert [action.kind for action in lane.clusters()[0].actions] == ["retry"]


def test_a_corrected_label_is_said_to_wait_for_its_cluster(page, url, lane):
    lane.fail("a")
    lane.tick()
    tabs = {"CAPTCHA": page, "RAMBLING": page.context.new_page()}
    for tab in tabs.values():
        open_cluster(tab, url, lane)
    for cause, tab in tabs.items():
        tab.get_by_label("The right cause").select_option(cause)
        click(tab, "Correct the label", "button")
    assert (lane.clusters(), "in no cluster" in status(page)) == ([], True)
    assert "has changed that label to CAPTCHA" in status(tabs["RAMBLING"])
    lane.tick()
    assert [cluster.cause for cluster in lane.clusters()] == ["CAPTCHA"]


def test_a_name_on_triage_does_not_change_who_is_reviewing(page, url, lane):
    lane.fail("a")
    lane.tick()
    open_review(page, url, lane.shop)
    open_cluster(page, url, lane)
    click(page, "Mark as fixed", "button")
    click(page, "Review")
    enter(page, "2")
    assert reviews(lane.shop) == [("Ada", "")]


def test_an_open_review_is_saved_after_a_restart(page, shop):
    with serving(shop.folder) as url:
        open_review(page, url, shop)
    page.get_by_label("Why, if you like").fill("A long thought.")
    page.get_by_role("radio").first.check()
    with serving(shop.folder, urlsplit(url).port):
        click(page, "Save", "button")
    assert reviews(shop) == [("Ada", "A long thought.")]


@pytest.mark.parametrize("rubric", [[JUDGED | {"description": "It is rude."}], [{"nome": 1}]])
def test_a_review_that_is_refused_gives_its_note_back(browser, url, shop, rubric):
    with browser.new_context() as context:
        open_review(page := context.new_page(), url, shop)
        page.get_by_label("Why, if you like").fill("A long thought.")
        page.get_by_role("radio").first.check()
        shop.rubric(*rubric)
        click(page, "Save", "button")
        assert "A long thought." in page.inner_text("main")
    shop.rubric(JUDGED)
    assert reviews(shop) == []


def test_a_new_token_signs_everyone_out(shop, monkeypatch):
    with httpx.Client(timeout=None) as visitor:
        monkeypatch.setenv("RSI_UI_TOKEN", token := "a long enough secret")
        with serving(shop.folder) as url:
            guard = re.search(r'csrf_token" value="(.*?)"', visitor.get(url).text)[1]
            visitor.post(f"{url}/sign-in", data={"csrf_token": guard, "token": token})
        for given, code in ((token, 200), ("another long secret", 401)):
            monkeypatch.setenv("RSI_UI_TOKEN", given)
            with serving(shop.folder, urlsplit(url).port):
                assert visitor.get(f"{url}/agents/shop/review").status_code == code


def test_the_list_of_proposals_names_the_dimension_that_gained(page, url, shop):
    shop.traffic()
    shop.round()
    page.goto(f"{url}/agents/shop/proposals")
    assert re.fullmatch(r"\+[\d.]+ on queue", page.locator("td.number").first.inner_text())
