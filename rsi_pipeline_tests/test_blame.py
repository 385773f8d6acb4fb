"""`rsi blame`, on an empty store and with a model that can name no suspect."""

import random
from textwrap import indent

import pytest
import yaml

from rsi_pipeline.loop.optimize.blame.reruns import Reruns
from rsi_pipeline_tests.support import desk, policy
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.policy import RIGHT, WRONG, number_of, open_shop, prompt_of
from rsi_pipeline_tests.support.shop import JUDGED, is_heldout, numbers, row


@pytest.fixture
def blame(shop, rsi):
    return lambda *options: rsi("blame", shop.folder, "--json", *options).json


def test_the_wrong_line_is_named_although_dropping_it_mends_nothing(shop, endpoint, blame, rsi):
    open_shop(shop, endpoint, prompt := prompt_of(WRONG))
    found = blame()
    assert {"agent", "lines", "cost"} <= found.keys()
    (line,) = found["lines"]
    assert (line["file"], line["line"], line["text"]) == (
        "prompt.md",
        number_of(prompt, WRONG),
        WRONG,
    )
    assert (found["finding"], line["confident"], line["changed"], line["fixed"]) == (
        "line",
        True,
        8,
        0,
    )
    assert not any(map(is_heldout, endpoint.requests))
    assert "8 of 8 wrong answers change" in " ".join(rsi("blame", shop.folder).out.split())


def test_the_reruns_grow_with_the_logarithm_of_the_prompts_length(shop, endpoint, blame):
    """The line shares no word with the failures, so nothing but reruns can find it."""

    def answer(prompt, message):
        return policy.answer(prompt + WRONG * ("Xyzzy" in prompt), message)

    runs = []
    for size in (20, 640):
        open_shop(shop, endpoint, prompt_of(note="Xyzzy.", size=size), 150 * (size == 20), answer)
        endpoint.requests.clear()
        assert blame()["lines"][0]["text"] == "Xyzzy."
        runs.append(len(endpoint.made("agent")))
    assert runs[1] < 2.5 * runs[0]


def test_a_models_shortlist_saves_reruns(shop, endpoint, blame):
    def answer(prompt, message):
        return policy.answer(prompt + WRONG * ("Xyzzy" in prompt), message)

    endpoint.script["shortlist"] = lambda r: {
        "suspects": [999, *(int(n) for n, text in r.fields["lines"].items() if text == "Xyzzy.")]
    }
    open_shop(shop, endpoint, prompt_of(note="Xyzzy."), answer=answer)
    assert blame()["lines"][0]["text"] == "Xyzzy."
    assert len(endpoint.made("agent")) == 8 + 8 + 4 + 5 + 5, (
        "as is, without, placebo, harm, conflict"
    )


def test_a_line_under_test_when_the_budget_ends_is_listed(shop, endpoint, blame, monkeypatch):
    def short_of_budget(adapter, dimension, wording, _):
        def affords(tried, rows):
            new = [row for row in rows if (tried, row.id) not in adapter.results]
            return adapter.rollouts + len(new) <= 12

        return Reruns(adapter, dimension, wording, affords)

    monkeypatch.setattr("rsi_pipeline.loop.optimize.blame.command.Reruns", short_of_budget)
    open_shop(shop, endpoint, prompt_of(WRONG))
    found = blame()
    lines = [(line["text"], line["confident"]) for line in found["lines"]]
    assert (found["finding"], lines) == ("unknown", [(WRONG, False)])


def test_two_lines_that_conflict_are_both_named(shop, endpoint, blame):
    open_shop(shop, endpoint, prompt_of(note=WRONG))
    found = blame("--dimension", "queue")
    assert (found["finding"], [line["text"] for line in found["lines"]]) == (
        "conflict",
        [WRONG, RIGHT["refund"]],
    )


def test_a_wrong_line_that_is_repeated_is_found_in_both_places(shop, endpoint, blame):
    open_shop(shop, endpoint, prompt_of(WRONG, note=f"Again: {WRONG}"))
    assert {line["text"] for line in blame()["lines"] if line["confident"]} == {
        WRONG,
        f"Again: {WRONG}",
    }


def test_no_line_is_blamed_for_one_that_is_missing(shop, endpoint, blame):
    endpoint.script["shortlist"] = lambda _: failure(400)
    open_shop(shop, endpoint, prompt_of(""))
    found = blame()
    assert (found["finding"], found["lines"]) == ("missing", [])


def test_a_line_that_right_answers_need_is_not_blamed_with_confidence(shop, endpoint, blame):
    def answer(prompt, message):
        """It takes a refund for a parcel."""
        return policy.answer(prompt, message.replace("refund", "parcel"))

    open_shop(shop, endpoint, prompt_of(), answer=answer)
    found = blame()
    (line,) = found["lines"]
    assert (found["finding"], line["text"], line["confident"]) == (
        "missing",
        RIGHT["parcel"],
        False,
    )
    assert line["evidence"].endswith("It is not proven, since right answers depend on it.")


@pytest.mark.parametrize("seed", range(3))
def test_an_agent_that_errs_at_random_gets_no_line_blamed(shop, endpoint, blame, seed):
    rng = random.Random(seed)

    def answer(prompt, message):
        is_wrong = "refund" in message and rng.random() < 0.6
        return (
            {"queue": rng.choice("abc")}
            if is_wrong
            else {"queue": policy.QUEUES[policy.topic_in(message)]}
        )

    open_shop(shop, endpoint, prompt_of(), answer=answer)
    shop.configure(models={"concurrency": 1})
    assert not any(line["confident"] for line in blame()["lines"])


def test_an_answer_that_only_changes_its_words_has_not_changed(shop, endpoint, blame):
    def answer(prompt, message):
        queue = policy.answer(prompt, message)["queue"]
        return f"After reading {len(prompt)} letters, I would send this one to {queue}"

    endpoint.script["compare"] = lambda r: {
        "repeats": "yes"
        if r.fields["first"].split()[-1] == r.fields["second"].split()[-1]
        else "no"
    }
    shop.rubric({"name": "queue", "description": "Right.", "check": {"kind": "contains"}})
    open_shop(shop, endpoint, prompt_of(WRONG), answer=answer)
    assert [(line["text"], line["confident"]) for line in blame()["lines"]] == [(WRONG, True)]


def test_a_line_inside_a_yaml_file_has_the_files_number(shop, endpoint, blame):
    open_shop(shop, endpoint, prompt := prompt_of(WRONG))
    text = "other: x\nsystem: |\n" + "".join(f"  {line}\n" for line in prompt.splitlines())
    assert yaml.safe_load(text)["system"] == prompt
    (shop.folder / "all.yaml").write_text(text)
    shop.configure(prompt="all.yaml#system", locked="refund questions")
    line = blame()["lines"][0]
    assert (line["file"], line["line"], line["locked"]) == (
        "all.yaml",
        number_of(text, WRONG),
        True,
    )


def test_a_conversations_line_is_found_from_judged_turns(shop, endpoint, blame):
    rash = "Never keep a customer waiting."
    prompt = f"{desk.POLICY}{desk.RULE}\n{rash}\n"

    def agent(request):
        system, *rest = request.body["messages"]
        obeyed = desk.POLICY if rash in system["content"] else system["content"]
        return desk.as_completion(desk.reply_to([desk.says("system", obeyed), *rest]))

    desk.open_desk(shop, endpoint)
    endpoint.script["agent"] = agent
    (shop.folder / "prompt.md").write_text(prompt)
    logged = ([desk.says("system", prompt), *desk.messages_of(n)[1:]] for n in range(60))
    shop.log(desk.whole(n, messages=messages) for n, messages in enumerate(logged))
    found = blame()
    assert (found["finding"], [line["text"] for line in found["lines"]]) == (
        "conflict",
        [rash, desk.RULE],
    )


def test_with_no_failure_there_is_nothing_to_blame(shop, endpoint, blame):
    open_shop(shop, endpoint, prompt_of())
    assert (blame()["lines"], endpoint.requests) == ([], [])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--issue", "x"], "No issue has the id x"),
        (["--dimension", "x"], "queue"),
        (["--issue", "x", "--dimension", "queue"], "not both"),
    ],
)
def test_a_wrong_option_is_named(shop, endpoint, rsi, options, error):
    open_shop(shop, endpoint, prompt_of(WRONG))
    assert error in rsi("blame", shop.folder, *options).error


def test_l2_the_scorecard_and_the_page_learn_of_the_line(shop, endpoint, blame, rsi):
    import httpx

    from rsi_pipeline_tests.support.browser import serving

    open_shop(shop, endpoint, prompt := prompt_of(wrong := f"{WRONG} <b>"))
    shop.observe()
    (issue,) = rsi("issues", shop.folder, "--json").json["issues"]
    assert blame("--issue", issue["id"])["issue_id"] == issue["id"]
    assert f"prompt.md:{number_of(prompt, WRONG)}" in rsi("issues", shop.folder).out
    with serving(shop.folder) as url:
        page = httpx.get(f"{url}/agents/shop/issues/{issue['id']}").text
    assert f'<mark class="fault">{WRONG} &lt;b&gt;</mark>' in page
    assert "Cause: prompt.md:" in page
    shop.traffic(20, start=200)
    shop.observe()
    assert wrong in str(endpoint.made("diagnose")[-1].fields["earlier_causes"])

    (shop.folder / "prompt.md").write_text(prompt_of())
    shop.round()
    assert "prompt.md:" not in rsi("issues", shop.folder).out


def test_a_guess_that_moves_with_any_change_to_the_prompt_blames_no_line(shop, endpoint, blame):
    def answer(prompt, message):
        found = policy.answer(prompt, message)
        return {"queue": f"desk {len(prompt)}"} if "refund" in message else found

    open_shop(shop, endpoint, prompt_of(""), answer=answer)
    assert not any(line["confident"] for line in blame()["lines"])


@pytest.mark.parametrize("line", ["If no route fits, choose general.", "Sonst wähle general."])
def test_a_default_is_not_blamed_for_a_missing_line(shop, endpoint, blame, line):
    def answer(prompt, message):
        found = policy.answer(prompt, message)
        return found if line in prompt or found["queue"] != "general" else {"queue": "none"}

    endpoint.script["fallback"] = lambda r: {"is_fallback": "yes" if "Sonst" in r.text else "no"}
    open_shop(shop, endpoint, prompt_of("", note=line), answer=answer)
    found = blame()
    assert (found["finding"], found["lines"]) == ("missing", [])


def test_right_answers_that_could_not_be_rerun_do_not_clear_a_line(shop, endpoint, blame):
    shop.rubric(JUDGED)
    open_shop(shop, endpoint, prompt_of(WRONG))

    def agent(request):
        is_down = WRONG not in request.text and "About my refund" not in request.text
        return failure(400) if is_down else policy.agent(request)

    endpoint.script["agent"] = agent
    first = blame()["lines"][0]
    assert (first["text"], first["passes"], first["confident"]) == (WRONG, 0, False)
    assert "too few right answers could be rerun" in first["evidence"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_wrong_line_is_blamed_and_not_the_default_that_hides_it(shop, endpoint, blame, step):
    default = "If no queue fits, choose shipping."

    def answer(prompt, message):
        own = policy.answer(prompt, message)
        return {"queue": "shipping"} if own["queue"] == "general" and default in prompt else own

    endpoint.script["shortlist"] = lambda r: {
        "suspects": [int(n) for n, t in r.fields["lines"].items() if t in (default, WRONG)][::step]
    }
    open_shop(shop, endpoint, prompt_of(WRONG, default), answer=answer)
    (line,) = blame()["lines"]
    assert (line["text"], line["confident"]) == (WRONG, True)
    assert line["evidence"].startswith("Without it and a line that leads to the same answer")


def test_a_line_is_placed_under_its_own_key(shop, endpoint, blame):
    open_shop(shop, endpoint, prompt := prompt_of(WRONG))
    text = "".join(f"{key}: |\n{indent(prompt, '  ')}" for key in ("staging", "production"))
    (shop.folder / "prompts.yaml").write_text(text)
    shop.configure(prompt="prompts.yaml#production")
    assert blame()["lines"][0]["line"] == number_of(text, "production") + number_of(prompt, WRONG)


def test_a_few_failures_point_to_a_line_and_do_not_prove_it(shop, endpoint, blame, monkeypatch):
    monkeypatch.setattr(policy, "TOPICS", ["parcel", "password"])
    open_shop(shop, endpoint, prompt_of(WRONG))
    shop.log(row(n, "refund", output={"queue": "shipping"}) for n in numbers("train")[-4:])
    first = blame()["lines"][0]
    assert (first["text"], first["changed"], first["confident"]) == (WRONG, 4, False)
    assert "proof takes 5 failures" in first["evidence"]


def test_a_line_that_only_changes_how_a_wrong_figure_is_put_is_not_blamed(shop, endpoint, blame):
    def answer(prompt, message):
        if "refund" not in message:
            return policy.answer(prompt, message)
        return {"queue": "76" if "Be curt about a refund." in prompt else "76 points"}

    open_shop(shop, endpoint, prompt_of("", "Be curt about a refund."), answer=answer)
    assert blame()["lines"] == []
