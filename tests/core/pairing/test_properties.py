"""Properties of the pairing's messages. tests/fuzz has the checks, and searches far longer."""

import asyncio
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.pairing.test_channel import shake, sides
from tests.fuzz import absurd, targets
from tests.fuzz.targets.frames import KEYS
from tests.fuzz.wire import streams
from unhang.core.pairing import handshake
from unhang.core.pairing.channel import Channel, PeerLost
from unhang.core.pairing.keys import Keys

some = settings(deadline=None, max_examples=40)
atoms = st.none() | st.integers(-(2**63), 2**63) | st.text(st.characters(codec="utf-8"))
messages = st.lists(st.recursive(atoms, st.lists, max_leaves=5), min_size=1, max_size=5)


async def sealed(sent):
    reader, writer = streams(b"")
    sender = Channel(reader, writer, Keys("join", KEYS.shared))
    for message in sent:
        sender.send(message)
    return writer.written


async def received(pieces):
    reader, (_, writer), heard = asyncio.StreamReader(), streams(b""), []
    receiver = Channel(reader, writer, KEYS)
    for piece in pieces:
        reader.feed_data(piece)
        await asyncio.sleep(0)
    reader.feed_eof()
    with pytest.raises(PeerLost):
        while True:
            heard.append(await receiver.receive(object))
    return heard


@some
@given(messages, st.integers(1, 40))
def test_messages_arrive_whole_and_in_order_however_they_are_cut_up(sent, size):
    wire = b"".join(asyncio.run(sealed(sent)))
    assert asyncio.run(received(wire[n : n + size] for n in range(0, len(wire), size))) == sent


@some
@given(messages, st.data())
def test_frames_that_are_dropped_repeated_or_swapped_give_only_a_true_beginning(sent, data):
    frames = asyncio.run(sealed(sent))
    order = data.draw(st.lists(st.sampled_from(range(len(frames))), max_size=6))
    intact = next((n for n, number in enumerate(order) if n != number), len(order))
    assert asyncio.run(received(frames[number] for number in order)) == sent[:intact]


@settings(deadline=None, max_examples=10)
@given(st.integers(0, 32), st.integers(1, 255))
def test_an_altered_key_offer_never_pairs(place, change):
    def alter(data):
        if len(data) == 35:
            return data[: 2 + place] + bytes([data[2 + place] ^ change]) + data[3 + place :]
        return data

    with mock.patch.object(handshake, "PATIENCE", 0.3):
        ends = asyncio.run(shake(*sides(), tap=alter))
    assert all(isinstance(end, handshake.Stranger | handshake.WrongCode) for end in ends)


@pytest.mark.parametrize("name", ["announcements", "frames", "handshake", "operations", "evidence"])
def test_a_damaged_message_ends_cleanly(name):
    target = targets.load(name)

    @some
    @given(
        st.sampled_from(list(target.seeds())),
        st.floats(0, 1),
        st.binary(max_size=4),
        st.randoms(use_true_random=True),
    )
    def check(seed, where, patch, random):
        start = int(where * len(seed))
        target.check(seed[:start] + patch + seed[start + len(patch) :])
        target.check(absurd.mutate(seed, random) if seed.startswith(b"{") else seed[:start])

    check()
