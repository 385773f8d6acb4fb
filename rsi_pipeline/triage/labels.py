"""Labels the failures that have no label yet, and puts each in a cluster."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.progress import as_finished, bar
from rsi_pipeline._util.text import count
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.core.failures import UNKNOWN, Failure, Label
from rsi_pipeline.core.records import Record
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.profiles import profile_of
from rsi_pipeline.models.refusals import Refused
from rsi_pipeline.models.replies import Reply
from rsi_pipeline.sdk.failures import labels
from rsi_pipeline.store import Store
from rsi_pipeline.triage import inbox

BATCH = 1000
RECURRING = 3  # unknown failures, from which a new cause is suggested
SENDER_GRACE = timedelta(seconds=60)  # the process that met a failure may still be labelling it


class Checked(Record):
    """A person's correction, and what the model says of that failure now."""

    id: str
    expected: str
    found: str | None  # None in an outage


def has_work(store: Store) -> bool:
    old_enough = datetime.now(UTC) - SENDER_GRACE
    return bool(store.failures.ungrouped(1) or store.failures.unlabelled(old_enough, 1))


def label_and_group(
    config: AgentConfig, store: Store, gateway: Gateway, *, patient: bool = False
) -> None:
    """With `patient`, the newest failures are left for their own processes to label."""

    def labelled(failure: Failure) -> Failure:
        return failure.but(label=label_of(config, gateway, failure))

    with store.working_on("triage"):
        inbox.collect(store)
        _group(store, gateway)  # first, since a burst need not wait for the model
        before = datetime.now(UTC) - SENDER_GRACE * patient
        lost = 0
        while not lost and (waiting := store.failures.unlabelled(before, BATCH)):
            for failure in as_finished(labelled, waiting, "Labelling", gateway.workers):
                store.failures.label(failure)
                lost += failure.label is None  # an outage
        if lost := lost + _group(store, gateway):
            raise RsiError(
                f"The model gave no answer for {count(lost, 'failure')}. They are kept: run again."
            )


def label_of(config: AgentConfig, gateway: Gateway, failure: Failure) -> Label | None:
    settings = config.require_triage()
    can_see = bool(failure.evidence.screenshots) and profile_of(config.models.l2).can_see
    messages, schema = labels.question(failure, settings, can_see)
    try:
        reply = gateway.complete("l2", messages, schema=schema, keep=_is_in_form)
    except CallFailed as error:
        if isinstance(error, Refused) and error.worth_retrying:
            return None
        return Label(cause=UNKNOWN, description=f"The model refuses its evidence: {error}.")
    answers = labels.answers_in(reply.text, reply.cut_off)
    return labels.label_from(answers, failure, settings, reply.tokens_in + reply.tokens_out)


def _is_in_form(reply: Reply) -> bool:
    return reply.cut_off or bool(labels.answers_in(reply.text, False))


def check_corrections(config: AgentConfig, store: Store, gateway: Gateway) -> list[Checked]:
    config.require_triage()  # even if nothing is corrected, so that CI cannot pass by mistake

    def check(failure: Failure) -> Checked:
        label = label_of(config, gateway, failure)
        return Checked(id=failure.id, expected=failure.corrected or "", found=label and label.cause)

    store.ledger.work = "triage"
    return gateway.map(check, store.failures.corrected(), "Labelling")


def _group(store: Store, gateway: Gateway) -> int:
    from rsi_pipeline.triage.siblings import Grouper  # brings in DSPy, which sensors do not need

    failures, lost = store.failures, 0
    grouper, known = Grouper(gateway, store.name), failures.clusters()
    while not lost and (waiting := failures.ungrouped(BATCH)):
        with bar("Grouping", len(waiting)) as progress:
            for failure in waiting:
                try:
                    cluster = grouper.cluster_of(failure, list(known.values()))
                    failures.place(failure, known.setdefault(cluster.id, cluster))
                except CallFailed:
                    lost += 1
                progress.update()
    for name, size in failures.sizes().items():
        cluster = known[name]
        if cluster.cause == UNKNOWN and not cluster.suggestion and size.failures >= RECURRING:
            with suppress(CallFailed):
                suggestion = grouper.suggestion(failures.newest(name, RECURRING))
                failures.save_cluster(cluster.but(suggestion=suggestion))
    return lost
