import csv
from datetime import UTC, datetime
from pathlib import Path

import pytest

from rsi_pipeline.core.failures import Failure, Parcel
from rsi_pipeline.loop.round import publish
from rsi_pipeline.loop.validate import cases
from rsi_pipeline.ops import erasure
from rsi_pipeline.reviews import agreement
from rsi_pipeline.sdk.failures.spool import Spool
from rsi_pipeline.store import tables
from rsi_pipeline.triage import inbox
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, Shop, contrary, numbers, partial_credit

CASE = f"t{numbers('train')[0]}"
SUITS = JUDGED | {"name": "suits"}


def rows_of(session, name):
    """Every row that an agent or its judges own, in any table, but for the owner's name."""
    owned = (t for t in tables.metadata.sorted_tables if "agent" in t.c and t.name != "summaries")
    return {
        table.name: sorted(
            str(row._asdict() | {"agent": row.agent.removeprefix(name)})
            for row in session.store.database.read(table.select())
            if row.agent.partition("/")[0] == name
        )
        for table in owned
    }


@pytest.fixture
def reviewed(shop, rsi):
    shop.rubric(JUDGED)
    shop.traffic()
    shop.observe()
    rsi("regressions", shop.folder, "--add", CASE)
    return shop


def test_a_renamed_agent_opens_no_second_proposal_and_keeps_all_it_had(each_store, reviewed, rsi):
    shop = reviewed
    shop.review(partial_credit, size=12)
    first = shop.propose()
    with shop.session() as session:
        erasure.erase(session.store, "customer-119")
        session.store.judge_rounds.note_baseline("A row that its judges own.")
        failure = Failure(id="a" * 8, time=datetime.now(UTC), process="p", error="e")
        Spool(session.store.home, "shop").keep(failure.id, Parcel(failures=[failure]))
        before = rows_of(session, "shop")

    shop.configure(name="store")
    assert "rsi rename DIR --agent shop" in (rsi("issues", shop.folder).error or "")
    assert rsi("rename", shop.folder, "--agent", "shop", "--json").json["rows"]["traces"] == 119
    with shop.session() as session:
        assert rows_of(session, "store") == before
        assert not any(rows_of(session, "shop").values())
        assert inbox.collect(session.store) == 1
    shop.traffic(1, start=119)
    assert shop.round()[1] == first
    assert rsi("issues", shop.folder, "--json").json["weeks"][0]["traces"] == 119


def test_an_agent_is_known_by_its_prompt_when_its_folder_is_renamed_too(shop, rsi):
    shop.traffic(8)
    shop.round()
    shop.folder = shop.folder.rename("moved")
    shop.configure(name="moved")
    assert "seems to be shop" in (rsi("issues", shop.folder).error or "")


def test_a_new_agent_in_an_old_folder_starts_empty_but_for_erasures(shop, rsi):
    shop.traffic(8)
    shop.observe()
    with shop.session() as session:
        erasure.erase(session.store, "customer-3")
    shop.configure(name="another")
    assert "apart from shop" in rsi("rename", shop.folder, "--new-agent").out
    assert rsi("issues", shop.folder, "--json").json["weeks"] == []
    shop.observe()
    assert rsi("issues", shop.folder, "--json").json["weeks"][0]["traces"] == 7
    assert "cannot be joined" in rsi("rename", shop.folder, "--agent", "shop").error


def test_a_rename_that_makes_no_sense_changes_nothing(reviewed, rsi, endpoint, tmp_path):
    other = Shop(tmp_path / "other", endpoint)
    other.configure(name="other")
    reviewed.rubric(SUITS, CHECKED)
    for folder, arguments, error in [
        (other.folder, ["--agent", "shop"], "shop is the agent in"),
        (other.folder, ["--agent", "Shop"], "has nothing of Shop"),
        (reviewed.folder, ["--agent", "shop"], "still named shop"),
        (reviewed.folder, ["--dimension", "queue", "suits"], "still has queue"),
        (reviewed.folder, ["--dimension", "fit", "tone"], "no dimension tone"),
        (reviewed.folder, ["--drop", "fitt"], "Former dimensions: fit"),
        (reviewed.folder, [], "Give one of"),
    ]:
        assert error in rsi("rename", folder, *arguments).error
    assert rsi("regressions", reviewed.folder, "--json").json[0]["dimension"] == "fit"


def test_nothing_is_proposed_without_the_cases_of_a_renamed_dimension(reviewed, rsi, endpoint):
    reviewed.rubric(SUITS)
    round_, trial = reviewed.round()
    assert trial is None and not endpoint.made("propose")
    assert "1 regression case" in round_.reason and "--dimension fit NEW" in round_.reason
    assert "not checked" in rsi("regressions", reviewed.folder).out

    rsi("rename", reviewed.folder, "--dimension", "fit", "suits")
    verdict = reviewed.round()[1].verdict
    assert (verdict.accepted, verdict.regressions.cases) == (True, 1)


def test_an_accepted_edit_waits_until_a_dimension_is_dropped_on_purpose(reviewed, rsi):
    reviewed.rubric(JUDGED, CHECKED | {"name": "extra"})
    reviewed.observe()
    rsi("regressions", reviewed.folder, "--add", CASE)
    assert reviewed.round()[1].verdict.accepted
    reviewed.rubric(JUDGED)
    with reviewed.session() as session:
        assert publish(session)[0] is None
    assert rsi("rename", reviewed.folder, "--drop", "extra", "--json").json["left"] == {
        "regression case": 1
    }
    assert "no longer has" not in reviewed.round()[0].reason


def test_a_renamed_dimension_keeps_its_flag_and_its_scores(each_store, reviewed, rsi, endpoint):
    reviewed.review(contrary, size=30)
    rsi("reviews", reviewed.folder, "--draw=5", "--export=out.csv", "--reviewer=Ada")
    before = [rsi(command, reviewed.folder, "--json").out for command in ("agreement", "issues")]
    reviewed.rubric(SUITS)
    endpoint.requests.clear()
    rows = rsi("rename", reviewed.folder, "--dimension", "fit", "suits", "--json").json["rows"]
    assert (rows["reviews"], rows["queue"], rows["scores"], rows["cases"]) == (30, 35, 120, 1)
    reviewed.observe()
    after = [rsi(command, reviewed.folder, "--json").out for command in ("agreement", "issues")]
    assert after == [text.replace('"fit"', '"suits"') for text in before]
    assert not endpoint.requests
    with reviewed.session() as session:
        assert agreement.flagged(session.agent, session.store) == ["suits"]
        assert [
            case.dimension for case, _ in cases.cases_in_force(session.agent.rubric, session.store)
        ] == ["suits"]

    sent_out = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines(keepends=True))
    answers = "".join(f"{r['id']},{r['dimension']},{r['row']},3,Ada\n" for r in sent_out)
    Path("in.csv").write_text("id,dimension,row,level,reviewer\n" + answers)
    assert rsi("reviews", reviewed.folder, "--import=in.csv", "--json").json["imported"] == 5


def test_a_dismissed_issue_does_not_come_back_under_a_dimensions_new_name(reviewed, rsi):
    top, other = (i["id"] for i in rsi("issues", reviewed.folder, "--json").json["issues"])
    rsi("issues", reviewed.folder, "--dismiss", top)
    reviewed.rubric(SUITS)
    reviewed.observe()
    rsi("rename", reviewed.folder, "--dimension", "fit", "suits")
    card = rsi("issues", reviewed.folder, "--json").json
    assert [[i["id"] for i in card[key]] for key in ("dismissed", "issues")] == [[top], [other]]


def test_a_candidate_keeps_its_evidence_when_only_a_name_changes(shop, rsi):
    shop.rubric(CHECKED | {"name": "subject"})  # also the name of a field of each pair
    shop.traffic(50)
    first = shop.round()[1]
    shop.rubric(CHECKED)
    rsi("rename", shop.folder, "--dimension", "subject", "queue")
    shop.traffic(100, start=50)
    trial = shop.round()[1]
    assert (trial.candidate.id, trial.verdict.accepted) == (first.candidate.id, True)
    assert (trial.candidate.aim, list(trial.verdict.dimensions)) == (["queue"], ["queue"])
    assert trial.pairs[0].subject == first.pairs[0].subject
