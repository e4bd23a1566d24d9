"""Limits on input, far above real patent files. docs/formats.md states them."""

MB = 2**20

MAX_RECORD_BYTES = 128 * MB  # one XML document, line, cell, JSON value or draft
MAX_ARCHIVE_DEPTH = 4  # archives within archives

# A file may unpack to this many times its own size, and in any case to MIN_UNPACKED_BYTES.
MAX_UNPACKED_RATIO = 500
MIN_UNPACKED_BYTES = 256 * MB

MAX_ROWS_ABOVE_HEADER = 100


def too_large(what: str) -> str:
    return f"{what} is over the limit of {MAX_RECORD_BYTES // MB} MB"
