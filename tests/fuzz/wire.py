"""Connections without sockets."""

import asyncio
from types import SimpleNamespace

from unhang.core.pairing.channel import Channel


class Wire(Channel):
    """A channel's decoding alone."""

    name = "the peer"

    def __init__(self):
        pass


def streams(heard):
    """A reader that holds these bytes and then ends, and a writer that keeps what it is given."""
    reader, written = asyncio.StreamReader(), []
    reader.feed_data(heard)
    reader.feed_eof()
    return reader, SimpleNamespace(
        written=written,
        write=written.append,
        close=lambda: None,
        is_closing=lambda: False,
        get_extra_info=lambda _: None,
        transport=SimpleNamespace(get_write_buffer_size=lambda: 0),
    )
