"""The kinds of edit. To add one, write a file with a `Kind` in it, and list that here."""

from rsi_pipeline.loop.optimize.edits import (
    analogy,
    arguments,
    delete,
    description,
    example,
    guidance,
    insert,
    labels,
    merged,
    replace,
    rules,
    section,
    statement,
)
from rsi_pipeline.loop.optimize.edits.kind import Kind

# The order matters: a kind is not asked about an issue that an earlier kind's drafts cover, and a
# race that cannot afford every draft drops the last ones.
KINDS: list[Kind] = [
    delete.drafts,
    section.drafts,
    replace.drafts,
    analogy.drafts,
    guidance.drafts,
    arguments.drafts,
    labels.drafts_for_many,
    statement.drafts,
    description.drafts,
    insert.drafts,
    rules.drafts,
    example.drafts,
    merged.drafts,
    labels.drafts_for_few,
]
