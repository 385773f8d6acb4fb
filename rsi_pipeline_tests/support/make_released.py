"""Fills a store, in the current folder. It runs under the released code, and uses that code's API.

What the store then holds is written to facts.json.
"""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from pydantic_core import to_jsonable_python
from rsi_pipeline.failures import Failure, Parcel
from rsi_pipeline.triage.spool import Spool
from rsi_pipeline.workflow import golden, keeping, overview, reviewing

import rsi_pipeline
from rsi_pipeline.config import load_agent
from rsi_pipeline.models import embeddings, provider
from rsi_pipeline_tests.support import client
from rsi_pipeline_tests.support.endpoint import Endpoint
from rsi_pipeline_tests.support.fixer import Fixer
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, PROMPT, Shop, row

HERE = Path.cwd()
ERASED = ["user5@example.com", "+1 212 555 0101", "customer-7"]


def subject(number):
    if number % 5 == 0:
        return f"user{number}@example.com"
    return f"+1 212 555 {100 + number:04}" if number % 5 == 1 else f"customer-{number}"


def rows(start, end, **options):
    return [row(n, subject=subject(n), **options) for n in range(start, end)]


def without(item, *keys):
    return {key: value for key, value in item.items() if key not in keys}


def chat(number):
    turns = {"user": f"Hello. My parcel {number} is late.", "assistant": "It goes to shipping."}
    messages = [{"role": role, "content": text} for role, text in turns.items()]
    return {"messages": messages, "time": row(number)["time"]}


def busy(shop):
    """A merged edit, an open proposal, reviews, erasures, and traces of several kinds."""
    shop.configure(triage={"causes": {"CAPTCHA": "Is it a captcha?"}})
    shop.rubric(CHECKED, JUDGED)
    shop.log(rows(0, 120, ago=2))
    merged = shop.propose().candidate
    shop.merge(merged)
    shop.log(rows(120, 240, prompt=merged.prompt))
    assert shop.propose().proposal.state == "open"

    shop.log(without(item, "id") for item in rows(240, 250))
    shop.log(without(item, "id", "subject") for item in rows(250, 260))
    shop.log(map(chat, range(260, 265)))
    asked = {"message": "My password is gone. Write to user10@example.com."}
    to = shop.folder / "traces"
    with rsi_pipeline.record(asked, to=to, subject=subject(10), prompt=PROMPT) as recorded:
        recorded.output = {"queue": "account"}
    shop.observe()
    shop.review(lambda trace: 3 if trace.output == trace.reference else 1, size=30, note="Née.")

    with shop.session() as session:
        shown = session.traces.between(*session.window(), heldout=True)[-1]
        review = reviewing.review_of(session.agent.rubric, (shown.id, "fit"), "Bo", 2)
        reviewing.add(session, [review])  # its subject moves to train
        first = overview.scorecard(session).issues[0]
        session.decide(lambda made: made.renamed(first.id, "A title by a person"))
        erased = [name for each in ERASED for name in keeping.erase(session, each).traces]
        failure = Failure(id="ab12cd34", time=datetime.now(UTC), process="p", error="A captcha")
        Spool(session.home, "shop").keep(failure.id, Parcel(failures=[failure]))

        heldout = {trace.id for trace in session.traces.between(*session.window(), heldout=True)}
        traces = session.traces.between(*session.window())
        return {
            "subjects": {trace.id: trace.subject for trace in traces},
            "heldout": sorted(heldout),
            "scores": session.findings.scores_of([trace.id for trace in traces]),
            "issues": overview.scorecard(session).issues,
            "reviews": session.reviews.all(),
            "cases": session.cases.all(),
            "trials": session.rounds.trials(),
            "erased": erased,
            "recorded": recorded.id,
            "failure": failure,
        }


def with_candidate(endpoint, name, size):
    shop = Shop(HERE / name, endpoint)
    shop.configure(name=name)
    shop.traffic(size)
    trial = shop.round()[1]
    assert (trial.verdict.status, trial.proposal) == (name, None)
    return trial


def main():
    assert Path(rsi_pipeline.__file__).is_relative_to(os.environ["PYTHONPATH"])
    # Neither litellm nor the embedding model leaves a mark on a store, and both are slow to load.
    provider.complete = client.complete
    embeddings.Embedder.__call__ = lambda _, texts: np.array(
        [[1.0, 0.0] if "billing" in text else [0.0, 1.0] for text in texts]
    )
    endpoint = Endpoint()
    facts = busy(Shop(HERE / "shop", endpoint))
    facts["undecided"] = with_candidate(endpoint, "undecided", 50)
    facts["accepted"] = with_candidate(endpoint, "accepted", 120)
    Fixer(HERE / "fixer", endpoint, variants=2).keep_originals(6)
    facts["golden"] = golden.make(load_agent(HERE / "fixer"))
    endpoint.close()
    (HERE / "facts.json").write_text(json.dumps(to_jsonable_python(facts)))


if __name__ == "__main__":
    main()
