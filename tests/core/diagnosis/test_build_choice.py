"""Advice to install torch, over generated machines. The oracle is written apart from the table."""

import random
import re

import pytest
from msgspec.structs import replace

from tests.core.builders import machine, probed, report
from unhang.core.model.machine import Gpu, Torch

CARDS = {"GTX 1080 Ti": 61, "RTX 2080": 75, "RTX 3090": 86, "RTX 4090": 89, "RTX 5090": 120}
INSTALLED = (
    *("", "2.4.1+cpu", "2.5.1+cu121", "2.6.0+cu124", "2.7.1+cu118", "2.7.1+cu128", "2.9.1+cu126"),
    *("2.9.1+cu128", "2.10.0+cpu", "2.11.0+cu130", "2.13.0+cu126", "2.14.1+cu132", "2.15.0+cu130"),
)
FIRST_WITH_PYTHON = {13: (2, 6), 14: (2, 9), 15: (2, 15)}
LAST_WITH_PYTHON = {9: (2, 8), 10: (2, 14)}


def parts(version):
    release, _, tag = version.partition("+")
    return tuple(map(int, release.split(".")[:2])), int(tag[2:]) if tag[:2] == "cu" else 0


def exists(version, python):
    release, _ = parts(version)
    return FIRST_WITH_PYTHON.get(python, ()) <= release <= LAST_WITH_PYTHON.get(python, (9,))


def starts(cuda, driver):
    return driver >= {11: 450, 12: 525, 13: 580}[cuda // 10]


def kernels(cuda):
    return (50, 60, 70, 75, 80, 86, 90) if cuda < 128 else (75, 80, 86, 90, 100, 120)


def trains(version, card, driver, python, system):
    release, cuda = parts(version)
    if not card:
        return exists(version, python)
    crashes = system == "windows" and (2, 8) <= release <= (2, 11)
    runs = cuda and starts(cuda, driver) and kernels(cuda)[0] <= CARDS[card] <= kernels(cuda)[-1]
    return exists(version, python) and runs and not crashes


def box(index, version, card, driver, python, system="linux"):
    gpus = (Gpu(card, "", f"sm_{CARDS[card]}"),) if card else ()
    torch = Torch(version, backends=("gloo",), python=f"3.{python}", processor="x86_64")
    if not version:
        torch = replace(torch, error="No module named 'torch'")
    elif cuda := parts(version)[1]:
        torch = replace(torch, cuda=f"{cuda // 10}.{cuda % 10}")
        if card and starts(cuda, driver):
            torch = replace(torch, gpus=gpus, architectures=tuple(f"sm_{n}" for n in kernels(cuda)))
        if system == "linux":
            torch = replace(torch, backends=("gloo", "nccl"), nccl=f"2.{parts(version)[0][1] + 17}")
    driver = f"{driver}.10" if card else ""
    return machine(index, system=system, torch=torch, gpus=gpus, gpu_driver=driver)


def advice(*machines):
    """The builds that each machine is told to install, and all the text."""
    findings = report(probed(*machines)).findings
    told = [set() for _ in machines]
    for finding in findings:
        for version in re.findall(r"torch==([\w.+]+)", " ".join(finding.fix.commands)):
            told[finding.machine_index].add(version)
    return told, " ".join(finding.fix.summary for finding in findings)


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 600), marks=pytest.mark.long)])
def test_following_all_advice_gives_one_release_that_runs_everywhere(seeds):
    for seed in seeds:
        chance = random.Random(seed)
        system, facts, before = chance.choice(["linux", "windows"]), [], []
        for _ in range(chance.choice([2, 2, 3])):
            card, python = chance.choice([*CARDS, None]), chance.randrange(9, 16)
            driver = chance.choice([575, 595] if card == "RTX 5090" else [470, 535, 575, 595])
            facts.append((card, driver, python, system))
            before.append(chance.choice([v for v in INSTALLED if not v or exists(v, python)]))
        told, text = advice(*(box(n, before[n], *own) for n, own in enumerate(facts)))
        assert all(len(builds) < 2 for builds in told), seed
        if "No build of torch" in text:
            assert not any(told), seed
            for version in INSTALLED[1:]:
                assert not all(trains(version, *own) for own in facts), (seed, version)
            continue
        after = [next(iter(builds), old) for builds, old in zip(told, before, strict=True)]
        assert len({parts(version)[0] for version in after}) == 1, seed
        assert all(trains(version, *own) for version, own in zip(after, facts, strict=True)), seed


def test_a_new_card_takes_its_peers_release_and_the_peer_keeps_its_own():
    old = box(0, "2.5.1+cu121", "RTX 5090", 580, 12)
    assert advice(old, box(1, "2.9.1+cu128", "RTX 4090", 580, 12))[0] == [{"2.9.1+cu128"}, set()]


def test_an_old_and_a_new_card_get_two_builds_with_one_nccl():
    told, _ = advice(box(0, "", "GTX 1080 Ti", 535, 12), box(1, "", "RTX 5090", 580, 12))
    assert told == [{"2.11.0+cu126"}, {"2.11.0+cu130"}]


def test_windows_gets_a_release_that_is_known_to_work_if_its_python_has_one():
    for python, release in (13, "2.7.1+cu128"), (14, "2.16.0+cu132"):
        pair = (box(n, "2.11.0+cu130", "RTX 5090", 580, python, "windows") for n in (0, 1))
        assert advice(*pair)[0] == [{release}] * 2


def test_where_no_build_suits_it_says_what_would_help():
    told, text = advice(box(0, "", "RTX 3090", 470, 12), box(1, "", "RTX 5090", 580, 12))
    assert told == [set(), set()] and "With a current NVIDIA driver" in text


@pytest.mark.parametrize("peer", ["2.10.0+rocm7.2.0.git1a2b", "2.11.0+cu130", "2.11.0+rocm7.2"])
def test_amds_own_build_for_a_strix_halo_is_never_replaced(peer):
    def halo(index, version):
        gpus, both = (Gpu("Radeon 8060S", "", "gfx1151"),), ("gloo", "nccl")
        torch = Torch(version, backends=both, hip="7.2", gpus=gpus, architectures=("gfx1151",))
        return machine(index, torch=torch)

    other = halo(1, peer) if "rocm" in peer else box(1, peer, "RTX 4090", 580, 12)
    told, text = advice(halo(0, "2.9.1+rocm7.2.0.git7e1940d4"), other)
    assert told[0] == set() and (told[1] == {"2.9.1+cu130"} or "came from" in text)
