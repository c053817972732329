"""From the bytes of a log to its text: UTF-8, unless a byte-order mark says otherwise."""

import codecs
import itertools
from collections.abc import Iterator

from charset_normalizer.utils import identify_sig_or_bom


def decoded(blocks: Iterator[bytes]) -> Iterator[str]:
    """Rotation leaves NULs, and so does the UTF-16 that PowerShell's >> appends to UTF-8."""
    head = next(blocks, b"")
    encoding = identify_sig_or_bom(head)[0] or "utf-8"
    texts = codecs.iterdecode(itertools.chain([head], blocks), encoding, "replace")
    return (text.replace("\0", "").replace("\ufeff", "") for text in texts)
