"""The stored format. Times are seconds since the epoch, always by the database's clock."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text

VERSION = 1

metadata = MetaData()

version = Table("handoff_shift_schema", metadata, Column("version", Integer, primary_key=True, autoincrement=False))

# A desk's row is also its lock: every transaction that changes the desk takes it first.
desks = Table(
    "handoff_shift_desks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("token", BigInteger, nullable=False),
    # Random. A database that is restored or made anew repeats tokens, but not this.
    Column("shift_id", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("expires", Double, nullable=False),
    Column("ending", Text),  # null while the holder has not left
    Column("probation_until", Double, nullable=False),
    Column("span", Text),  # of the takeover, as TRACE-SPAN
)

entries = Table(
    "handoff_shift_entries",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("desk", Text, nullable=False),
    Column("kind", Text, nullable=False),  # fact, commitment or preference
    Column("topic", Text, nullable=False),  # the subject, as it is compared
    Column("subject", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("evidence", Text, nullable=False),
    Column("confidence", Double),
    Column("observed", BigInteger),
    Column("author", Text, nullable=False),
    Column("written", Double, nullable=False),
    Index("handoff_shift_entries_topic", "desk", "topic"),
)

quarantines = Table(
    "handoff_shift_quarantines",
    metadata,
    Column("desk", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
    Column("subject", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("answer", Text),  # null until a person resolves it
    Column("decided_by", Text),
)

actions = Table(
    "handoff_shift_actions",
    metadata,
    Column("desk", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("since", Double, nullable=False),  # when it reached that state
    Column("name", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("arguments", Text, nullable=False),  # JSON, by parameter name
    Column("call_digest", Text, nullable=False),  # of the arguments as passed; then a space and `Identity`, if any
    Column("approved", Boolean, nullable=False),
    Column("author", Text, nullable=False),
    Column("attempt", Text),  # random, so that an outcome is never put down to a later attempt
    Column("span", Text),
    Column("result", Text),  # JSON; null if it could not be stored
    Column("remark", Text),  # an exception's type, or a person's reason
    Column("decided_by", Text),
    Index("handoff_shift_actions_state", "desk", "state", "since"),
)
