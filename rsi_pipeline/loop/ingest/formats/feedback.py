"""Users' feedback, in each format. What a model or an annotator scored is not theirs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from rsi_pipeline._util.text import as_data, as_text, first_of, is_blank, pick
from rsi_pipeline.core.records import Feedback
from rsi_pipeline.loop.ingest.formats import langsmith, mlflow, otlp
from rsi_pipeline.loop.ingest.values import (
    Json,
    as_dict,
    loosely,
    name_in,
    objects,
    otel_id,
    storable,
    time_in,
)

UP = "up thumbsup thumbup like liked yes true good positive helpful upvote 👍"
DOWN = "down thumbsdown thumbdown dislike disliked no false bad negative unhelpful downvote 👎"
# A spreadsheet saves true and false in its own language.
UP += " wahr vrai verdadero vero verdadeiro waar истина"
DOWN += " falsch faux falso onwaar ложь"
THUMBS = dict.fromkeys(UP.split(), True) | dict.fromkeys([*DOWN.split(), "nothelpful"], False)
NOT_USERS = {"EVAL", "ANNOTATION", "MODEL", "APP", "AUTO_EVAL", "LLM_JUDGE", "AI_JUDGE", "CODE"}
EVALUATION = "gen_ai.evaluation."
# A plain row with no other keys than these is feedback on the trace that it names.
BESIDE = {"id", "traceid", "feedback", "comment", "feedbackcomment", "time", "timestamp"}
BESIDE |= {"createdat", "created", "subject", "subjectid", "user", "userid"}
NOTHING = ("n/a", "na", "nan", "none", "null", "-")
FLAGS = ("true", "false", "1", "0", "1.0", "0.0")
VALUE_KEYS = ("value", "score", "rating")
CONTENT = {"input", "inputs", "output", "messages", "contents", "conversations", "request"}
HIGHEST = 100  # of any scale. A larger number is something else, such as an order's


def alone(given: Any, fields: Mapping[str, str]) -> list[Feedback] | None:
    """None unless the row is nothing but a score. A score that is no user's gives an empty list."""
    if not (isinstance(given, dict) and given.keys().isdisjoint(CONTENT)):
        return None
    row = loosely(given)
    if row.keys() == {"logrecord"}:
        log = row["logrecord"]
        values = otlp.pairs(log.get("attributes"))
        return list(_evaluation(log, values, log)) if f"{EVALUATION}name" in values else None
    mapped = (path.partition(".")[0] for name, path in fields.items() if name in CONTENT)
    if row.keys() & {*CONTENT, *loosely(dict.fromkeys(mapped))}:
        return None
    if {"name", "source", "datatype"} <= row.keys() and row.keys() & {"value", "stringvalue"}:
        return _langfuse(row, "")
    if {"key", "runid"} <= row.keys() and row.keys() & {"sessionid", "feedbacksource", "comment"}:
        return _langsmith(row)
    return _plain_alone(given, fields)


def in_plain_row(row: Json, trace_id: str, subject: str) -> list[Feedback]:
    """`row` has our names for its fields."""
    given = as_data((row := loosely(row)).get("feedback"))
    if given is None and "feedbackcomment" not in row:
        return []
    if isinstance(given, list):
        raise ValueError("its feedback is a list, where a value or {value, comment} is due")
    own = loosely(given) if isinstance(given, dict) else {"value": given}
    if own and own.keys().isdisjoint({*VALUE_KEYS, "comment", "text"}):
        raise ValueError("its feedback has neither `value` nor `comment`")
    beside = row.get("feedbackcomment") or (None if is_blank(given) else row.get("comment"))
    comment = first_of(own, "comment", "text") or beside
    value = next((own[key] for key in VALUE_KEYS if not is_blank(own.get(key))), None)
    return [each.but(subject=subject) for each in _made(trace_id, "feedback", value, comment)]


def on_messages(row: Json, trace_id: str, subject: str) -> Iterator[Feedback]:
    """A chat log may have it on the reply that was rated."""
    messages = as_data(row.get("messages"))
    for number, message in enumerate(messages if isinstance(messages, list) else ()):
        if pick(message, "role") == "assistant" and pick(message, "feedback") is not None:
            found = in_plain_row(message, trace_id, subject)
            yield from (each.but(span=str(number)) for each in found)


def beside_spans(given: Json, trace_id: str) -> Iterator[Feedback]:
    row = loosely(given)
    scores = as_data(pick(row, "trace.scores") or row.get("scores"))
    if isinstance(pick(scores, "0"), dict):  # a list of traces names its scores by id alone
        yield from (f for score in objects(scores) for f in _langfuse(loosely(score), trace_id))
    yield from _langsmith_stats(row, trace_id)
    for each in mlflow.assessments(row) if mlflow.recognises(row) else ():
        if each.get("feedback") and pick(each, "source.source_type") not in NOT_USERS:
            said = pick(each, "feedback.value"), each.get("rationale"), each.get("last_update_time")
            yield from _made(trace_id, each.get("assessment_name"), *said, each.get("span_id"))
    if otlp.recognises(row):
        for each in [row, *map(loosely, objects(row.get("events")))]:
            yield from _evaluation(row, otlp.pairs(each.get("attributes")), each)


def _langsmith_stats(run: Json, trace_id: str) -> Iterator[Feedback]:
    """The summary that a run carries of its feedback, and those of the runs inside it."""
    for name, given in as_dict(as_data(run.get("feedbackstats"))).items():
        stats = as_dict(given)
        sources = (pick(as_data(each), "type") for each in stats.get("sources") or [])
        if NOT_USERS.isdisjoint(str(each).upper() for each in sources):
            counts = as_dict(stats.get("values"))
            value = max(counts, key=counts.__getitem__, default=stats.get("avg"))
            comment, span = "\n".join(filter(None, stats.get("comments") or [])), run.get("id")
            yield from _made(run.get("traceid") or trace_id, name, value, comment, span=span)
    for key in ("post", "patch", "childruns") if langsmith.recognises(run) else ():
        for inner in objects(run.get(key)):
            yield from _langsmith_stats(loosely(inner), trace_id)


def _plain_alone(given: Json, fields: Mapping[str, str]) -> list[Feedback] | None:
    own = {
        name: path for name, path in fields.items() if name in ("id", "feedback", "subject", "time")
    }
    row, tops = loosely(given), loosely({path.partition(".")[0]: 0 for path in own.values()})
    others = loosely({p.partition(".")[0]: 0 for name, p in fields.items() if name not in own})
    if not row.get(""):  # a separator at the end of each line makes a column with no name
        row.pop("", None)
    if not row.keys() <= (BESIDE | tops.keys()) - others.keys():
        return None
    row |= {name: value for name, path in own.items() if (value := pick(given, path)) is not None}
    if "feedback" not in row and tops.keys().isdisjoint(row.keys() - BESIDE):
        return None
    if not (name := name_in(first_of(row, "traceid", "id"), "id")):
        raise ValueError("it is feedback, and has no `id` of a trace")
    subject = name_in(first_of(row, "subject", "subjectid", "userid", "user"), "subject")
    found = in_plain_row({"feedbackcomment": row.get("comment")} | row, name, subject)
    when = time_in(first_of(row, "time", "timestamp", "createdat", "created"))
    return [each.but(time=when, is_apart=True) for each in found]


def _langfuse(score: Json, trace_id: str) -> list[Feedback]:
    about = as_dict(score.get("subject"))
    trace_id = trace_id or score.get("traceid") or about.get("traceId") or ""
    trace_id = trace_id or (about.get("id", "") if about.get("kind") == "trace" else "")
    kind = str(score.get("datatype")).upper()
    if str(score.get("source")).upper() in NOT_USERS or not trace_id or kind == "CORRECTION":
        return []
    value = score.get("stringvalue") or score.get("value")
    if kind == "BOOLEAN" and isinstance(number := _value(value), float):
        value = bool(number)
    span = score.get("observationid") or (about.get("kind") == "observation" and about.get("id"))
    said = value, score.get("comment"), first_of(score, "updatedat", "timestamp")
    return _made(trace_id, score.get("name"), *said, span)


def _langsmith(row: Json) -> list[Feedback]:
    run = row.get("runid")
    if not run or str(pick(as_data(row.get("feedbacksource")), "type")).upper() in NOT_USERS:
        return []
    value = row.get("value") if is_blank(row.get("score")) else row["score"]
    said = value, row.get("comment"), first_of(row, "modifiedat", "createdat")
    return _made(row.get("traceid") or run, row.get("key"), *said, run)


def _evaluation(owner: Json, values: Json, event: Json) -> Iterator[Feedback]:
    """OpenTelemetry does not say who scored, so only its name can show that a user did."""
    label, number = (values.get(f"{EVALUATION}score.{key}") for key in ("label", "value"))
    if name := values.get(f"{EVALUATION}name"):
        value = label if is_blank(number) or isinstance(_value(label), bool) else number
        when = first_of(event, "timeunixnano", "starttimeunixnano")
        said = value, values.get(f"{EVALUATION}explanation"), otlp.nonzero(when)
        yield from _made(otel_id(owner.get("traceid")), name, *said, otel_id(owner.get("spanid")))


def _made(
    trace_id: Any, name: Any, value: Any, comment: Any, time: Any = None, span: Any = None
) -> list[Feedback]:
    """Words that are no thumb are kept as the comment."""
    value = None if as_text(value).strip().lower() in NOTHING else value
    read = _value(value)
    texts = [as_text(x) for x in (value if read is None else None, comment) if not is_blank(x)]
    if _counts_dislikes(str(name)) and as_text(value).lower() in FLAGS:
        read = False if read else None
    if read is None and not texts:
        return []
    found = Feedback(
        trace_id=name_in(trace_id, "trace id"),
        name=name_in(name, "feedback's name"),
        span=name_in(span or None, "span id"),
        value=read,
        comment="\n".join(texts),
        time=time_in(time),
    )
    return [storable(found)]


def _counts_dislikes(name: str) -> bool:
    """Whether it is a name such as `thumbs_down`, for which 1 is bad."""
    is_both = re.search(r"(?i)up|positive|(?<!dis)like", name)
    return bool(re.search(r"(?i)down|negative|dislike", name) and not is_both)


def _value(value: Any) -> bool | float | None:
    text = "".join(normalize("NFKC", as_text(value)).casefold().replace("_", "").split())
    text = re.sub(r"(?<=\d)(/\d+|stars?)$|[.!]+$", "", text)
    with suppress(ValueError):
        return number if abs(number := float(text.replace(",", "."))) <= HIGHEST else None
    return THUMBS.get(text.replace("-", "").rstrip("\ufe0f🏻🏼🏽🏾🏿"))
