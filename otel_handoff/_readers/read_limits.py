"""What the readers refuse. A file as a whole has no limit, since it is read in blocks."""

MAX_DOCUMENT_BYTES = 256 * 2**20
"""One line, one JSON document or one protobuf message."""

MAX_NESTING = 64
"""Levels of arrays and maps within one attribute's value."""

MAX_INFLATION = 500
"""Bytes that a gzip file may give for each byte of its own. Traces give 5 to 100, a run of one byte 1,000."""

INFLATION_GRACE_BYTES = 64 * 2**20
"""What any gzip file may give before `MAX_INFLATION` applies."""

SNIFF_BYTES = 4 * 2**20
"""How much of a file's start is searched for a sign of its format."""

MAX_PROBLEMS = 20
"""Skipped lines that are named. All are counted."""

TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
