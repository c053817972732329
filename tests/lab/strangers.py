"""`strangers.py OWN` reads lines of `ADDRESS PORT…`, and keeps fifty strangers on each port.

Half say nothing, and half make noise. Each comes back when it is turned out.
"""

import asyncio
import contextlib
import os
import resource
import socket
import struct
import sys

from tests.fuzz.targets.announcements import packet
from unhang.core.pairing.handshake import PROTOCOL

COUNT = 50
RETURN = 1.0


def greeting(side, number):
    hello = f'{{"protocol":{PROTOCOL},"side":"{side}","instance":"{number}"}}'.encode()
    return b"unhang pairing\n" + struct.pack("!H", len(hello)) + hello


def noises(number):
    """What each says, and whether it is a proper greeting, which may be answered."""
    rubbish = [b"GET / HTTP/1.1\r\n\r\n", os.urandom(5000), b"unhang pairing\n\xff\xff", b"\0"]
    rubbish += [b"unhang pairing\n\0\2{}"]
    proper = [greeting("host", number), greeting("join", number) + b"\0\3abc"]
    return [(noise, False) for noise in rubbish] + [(noise, True) for noise in proper]


async def loiter(address, port, number, arrived):
    choices = noises(number)
    noise, proper = choices[number % len(choices)] if number % 2 else (b"", False)
    while True:
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection(address, port)
            with contextlib.closing(writer):
                writer.write(noise)
                arrived.set()
                while heard := await reader.read(100):
                    if not proper:
                        print(f"port {port} answered {heard}", flush=True)
        await asyncio.sleep(RETURN * (8 if proper else 1))


async def announce(own):
    """Fifty false joiners and hosts, with sixteen addresses each that nobody has."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(own))
        sender.bind((own, 5353))
        while True:
            for number in range(COUNT):
                addresses = [f"10.9.{number}.{n}" for n in range(1, 17)]
                false = packet(f"s{number}", addresses, ("join", "host")[number % 2], plate="")
                for datagram in false, os.urandom(number * 9):
                    sender.sendto(datagram, ("224.0.0.251", 5353))
            await asyncio.sleep(RETURN)


async def main(own):
    tasks = [asyncio.create_task(announce(own))]
    while line := await asyncio.to_thread(sys.stdin.readline):
        address, *ports = line.split()
        arrivals = [(int(port), n, asyncio.Event()) for port in ports for n in range(COUNT)]
        tasks += [asyncio.create_task(loiter(address, *arrival)) for arrival in arrivals]
        for *_, arrived in arrivals:
            await arrived.wait()
        print(f"crowding {line}", end="", flush=True)


if __name__ == "__main__":
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    asyncio.run(main(sys.argv[1]))
