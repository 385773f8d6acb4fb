import hmac
import os
import stat
from datetime import date

import pytest
import sqlalchemy as sa

import rsi_pipeline
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.ops import erasure
from rsi_pipeline.store import tables
from rsi_pipeline.web import receiver
from rsi_pipeline_tests.support import runs
from rsi_pipeline_tests.support.shop import Shop, row, trace

ADA, BOB, MAIL = "+1 212 555 0123", "+1 312 555 0123", "ada@example.com"


def unkeyed(kind, plain, length=10):
    return f"[{kind}_{hmac.digest(b'', f'{kind} {plain}'.encode(), 'sha256').hex()[:length]}]"


SHARED = unkeyed("PHONE", "125550123")  # the name of both, in a store that had no key


def subjects(shop):
    with shop.session() as session:
        assert import_traces(session.agent, session.store) == []
        return {t.id: t.subject for t in session.store.traces.between(date.min, date.max)}


def erase(shop, subject):
    with shop.session() as session:
        return erasure.erase(session.store, subject).traces


def marks(shop):
    with shop.session() as session:
        return str(session.store.database.read(sa.select(tables.marks)))


def make_keyless(shop, names, erased=()):
    """Leaves the rows of a store that has no key. Its traces are t0, t1 and so on."""
    with shop.session() as session:
        session.store.traces.add([trace(n, subject=name) for n, name in enumerate(names)])
        session.store.database.write(tables.marks.delete())
        for name in erased:
            session.store.marks.set(f"erased {digest(name)}", True)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_store_is_its_owners_alone(shop):
    with shop.session():
        files = [path for path in rsi_home().iterdir() if path.is_file()]
        assert (mode(rsi_home()), {mode(file) for file in files}) == (0o700, {0o600})


@pytest.mark.parametrize(
    ("before", "other", "after"),
    [
        (0o755, ".gitignore", (0o700, 0o600)),
        (0o755, "notes.txt", (0o755, 0o600)),
        (0o2770, ".gitignore", (0o2770, 0o644)),
    ],
)
def test_an_open_home_is_closed_unless_it_is_shared_or_holds_more(tmp_path, before, other, after):
    (home := tmp_path / "home").mkdir()
    for name in ("rsi.db", other):
        (home / name).touch()
        (home / name).chmod(0o644)
    home.chmod(before)
    assert (mode(rsi_home()), mode(home / "rsi.db")) == after


def test_no_guess_can_be_tested_against_a_stand_in_without_the_store(shop, tmp_path):
    shop.log([row(1, subject=MAIL)])
    first = subjects(shop)
    os.environ["RSI_HOME"] = str(tmp_path / "another")
    assert len({first["t1"], subjects(shop)["t1"], unkeyed("EMAIL", MAIL)}) == 3


def test_a_key_in_the_environment_gives_every_store_the_same_names(shop, tmp_path):
    os.environ["RSI_REDACTION_KEY"] = "a secret"
    shop.log([row(1, subject=MAIL)])
    first = subjects(shop)
    os.environ["RSI_HOME"] = str(tmp_path / "another")
    assert subjects(shop) == first
    assert erase(shop, MAIL) == ["t1"]


def test_files_the_recorder_and_watch_agree_on_a_subject(each_store, lane, endpoint, tmp_path):
    shop = lane.shop
    shop.log([row(1, subject=ADA)])
    with rsi_pipeline.record("Hello", to=shop.folder / "traces", subject="(212) 555-0123") as run:
        run.output = "Hi"
    with pytest.raises(KeyError), rsi_pipeline.watch(lane.folder, subject=ADA, timeout=120):
        raise KeyError(MAIL)
    (name,) = set(subjects(shop).values())
    if "RSI_DATABASE_URL" in os.environ:  # another worker
        os.environ["RSI_HOME"] = str(tmp_path / "another")
    shop.log([row(2, subject=ADA)])
    assert {*subjects(shop).values(), lane.stored()[0].subject} == {name}
    assert unkeyed("EMAIL", MAIL) not in endpoint.requests[0].text + lane.stored()[0].error
    assert len(erase(shop, ADA)) == 3


def test_an_erasure_leaves_no_hash_that_a_guess_confirms(shop):
    shop.traffic()
    shop.round()
    with shop.session() as session:
        subject = session.store.rounds.trials()[0].pairs[0].subject
    erase(shop, subject)
    with shop.session() as session:
        assert digest(subject) not in marks(shop) + str(session.store.rounds.trials())


@pytest.mark.parametrize(
    ("first", "second"),
    [(ADA, BOB), ("4000000000001018", "4000000000199598")],
    ids=["phones", "ids that pass for cards with one short hash"],
)
def test_erasing_one_person_spares_another_whose_number_is_alike(shop, first, second):
    shop.log([row(1, subject=first), row(2, subject=second)])
    assert len(set(subjects(shop).values())) == 2
    assert erase(shop, first) == ["t1"]
    shop.log([row(3, subject=first), row(4, subject=second)])
    left = subjects(shop)
    assert (list(left), left["t2"]) == (["t2", "t4"], left["t4"])


def test_a_keyless_store_keeps_its_subjects_and_gives_a_second_person_their_own(shop):
    encoded = "cy%40example.com"
    make_keyless(shop, names := [SHARED, unkeyed("EMAIL", MAIL), encoded])
    shop.log(row(n + 3, subject=name) for n, name in enumerate([ADA, MAIL, encoded, BOB, ADA]))
    *same, other, again = subjects(shop).values()
    assert (same, again, other in names) == (names * 2, SHARED, False)
    assert erase(shop, BOB) == ["t6"]
    assert erase(shop, ADA) == ["t0", "t3", "t7"]


@pytest.mark.parametrize("phone", ["0042-123456", "+49 (0)30 901820", "+44 (0)20 7946 0958"])
def test_a_keyless_store_knows_a_phone_however_it_is_written(shop, phone):
    make_keyless(shop, [name := unkeyed("PHONE", "".join(filter(str.isdecimal, phone))[-9:])])
    shop.log([row(1, subject=phone)])
    assert subjects(shop) == {"t0": name, "t1": name}


def test_who_was_erased_in_a_keyless_store_stays_erased_under_the_key(shop):
    make_keyless(shop, ["customer-0"], erased=["customer-1", ADA, SHARED])
    shop.log([row(1), row(2, subject=BOB), row(3, subject=ADA), row(4, subject="212-555-0123")])
    assert list(subjects(shop)) == ["t0", "t2"]
    assert digest("customer-1") not in marks(shop)


def test_an_older_recorder_file_and_a_newer_have_one_subject(shop):
    shop.log([row(1, subject=SHARED)])
    subjects(shop)
    shop.log([row(2, subject=ADA), row(3, subject=BOB)])
    found = subjects(shop)
    assert SHARED != found["t1"] == found["t2"] != found["t3"]


def test_an_erased_subject_stays_out_of_an_agent_that_is_added_later(shop, endpoint, rsi, tmp_path):
    rows = [row(1, subject=MAIL), row(2)]
    shop.log(rows)
    subjects(shop)
    assert not rsi("store", "erase", MAIL).error
    later = Shop(tmp_path / "later", endpoint)
    later.configure(name="later")
    later.log(rows)
    assert list(subjects(later)) == ["t2"]


def test_the_receiver_applies_a_new_pattern_without_a_restart(shop):
    with shop.session() as session:
        client = receiver.make_app([session.agent], "").test_client()
        shop.configure(redact={"patterns": {"city": "Oslo"}})
        assert client.post("/v1/traces", json=runs.otlp(runs.spans())).status_code == 200
        stored = str(
            [body for (body,) in session.store.database.read(sa.select(tables.spans.c.body))]
        )
    assert ("Oslo" in stored, "[CITY_" in stored) == (False, True)
