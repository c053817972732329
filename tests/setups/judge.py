"""Runs unhang on a set-up, and holds what it says against what plain torch does."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.lab import links
from tests.lab.hosts import scratch_lab
from tests.lab.rows import CODE
from tests.setups import plain
from tests.setups.faults import FAULTS

_JOB = Path(__file__).with_name("job.py")
_WAIT = 15
"""For the other machine, in seconds."""
_BEYOND_PAIRING = {"wall", "mtu", "route", "place"}
"""Between machines that never meet, these faults show as peer-unreachable."""


@dataclass
class Outcome:
    report: dict
    healthy: bool
    causes: int = 0
    unpaired_causes: int = 0
    """Those of the causes that count as named by peer-unreachable."""
    script_run: bool = False
    fixes_run: bool = False
    misses: list[str] = field(default_factory=list)


def judge(recipe, *, trials=True):
    """Without `trials`, unhang gets an interpreter with no torch, and only its rules are judged.

    They may then call a fault an error that happens to do no harm, which a trial would show.
    """
    with scratch_lab() as lab:
        site = recipe.build(lab)
        healthy = plain.trains(site.hosts)
        flags = [] if trials else ["--python", links.without_torch(lab.folder)]
        outcome = _checkup(recipe, site, flags, healthy)
        if _asks_for_the_address(outcome.report, recipe.inviter, site):
            outcome = _checkup(recipe, site, flags, healthy, both_ways=True)
        errors = [
            f
            for f in outcome.report["findings"]
            if f["severity"] == "error" and (trials or f["code"] != "torch-missing")
        ]
        if not (errors or healthy):
            outcome.healthy = plain.trains(site.hosts, plain.LONG_PATIENCE)
        if trials:
            _try_script(site, outcome)
        _try_fixes(site, errors, outcome)
        _weigh(recipe, site, errors, outcome, tried=trials)
        return outcome


def _asks_for_the_address(report, inviter, site):
    """The inviter has dialled nobody, and the advice is to give it the address."""
    evidence = report["evidence"]
    diallers = {evidence["machines"][probe["source"]]["name"] for probe in evidence["probes"]}
    advised = any("it connects too" in found["fix"]["summary"] for found in report["findings"])
    return evidence["unpaired"] and advised and site.hosts[inviter].name not in diallers


def _checkup(recipe, site, flags, healthy, *, both_ways=False):
    """As the inviter's screen says: the others are given its address."""
    inviter, shared = site.hosts[recipe.inviter], ["--json", "--wait", _WAIT, *flags]
    hosts = [inviter, *site.others(inviter)]
    peers = [word for h in hosts[1:] for word in ("--peer", h.address) if both_ways]
    programs = [inviter.unhang("host", "--code", CODE, "--machines", len(hosts), *peers, *shared)]
    programs += [h.unhang("join", CODE, "--peer", inviter.address, *shared) for h in hosts[1:]]
    reports = [program.wait(600).report for program in programs]
    outcome = Outcome(reports[0], healthy)
    if any(report["evidence"]["unpaired"] for report in reports):
        saved = [host.home / "unhang-out/report.json" for host in hosts]
        outcome.report = inviter.unhang("explain", "--json", *saved).wait().report
    elif any(report["findings"] != reports[0]["findings"] for report in reports):
        outcome.misses.append("the machines got different findings")
    crashed = [check for r in reports for check in r["checks"] if check["state"] == "crashed"]
    if crashed or any("Traceback" in program.stderr for program in programs):
        outcome.misses.append(f"something crashed: {crashed}")
    return outcome


def _weigh(recipe, site, errors, outcome, *, tried):
    paired = not outcome.report["evidence"]["unpaired"]
    # Where the errors' fixes lead round a fault, a warning is all that it deserves.
    warnings = [f for f in outcome.report["findings"] if f["severity"] == "warning"]
    told = errors + warnings * outcome.fixes_run
    accounted = []
    for name, rank in recipe.faults:
        fault = FAULTS[name]
        victim = site.hosts[rank]
        naming = [f for f in told if _names(f, fault, victim, site, paired)]
        accounted += naming + [f for f in errors if f["code"] in fault.brings]
        if _is_hidden(fault, paired):
            accounted += [f for f in errors if _is_the_other_side_of_it(f, site)]
        patience = plain.PATIENCE if naming else plain.LONG_PATIENCE
        if not outcome.healthy and _does_harm(recipe, name, rank, patience):
            outcome.causes += 1
            outcome.unpaired_causes += _is_hidden(fault, paired)
            if not naming:
                outcome.misses.append(f"{name} on {site.hosts[rank].name} was not named")
    for error in errors:
        if (outcome.healthy and tried) or error not in accounted:
            outcome.misses.append(f"false alarm: {error['code']} on {error['machine']}")
    if not outcome.healthy and not errors:
        outcome.misses.append("plain torch fails, and there is no error")


def _is_hidden(fault, paired):
    return not paired and bool(_BEYOND_PAIRING & set(fault.changes))


def _names(finding, fault, victim, site, paired):
    codes = ("peer-unreachable",) if _is_hidden(fault, paired) else fault.codes
    if finding["code"] not in codes:
        return False
    if not paired and "route" in fault.changes:
        host, words = site.astray
        return host.name in finding["summary"] and words in finding["summary"]
    if fault.blamed:
        return finding["machine"] == victim.name
    return not _is_hidden(fault, paired) or finding["machine"] is None


def _is_the_other_side_of_it(finding, site):
    """Each machine says that it cannot reach the other. It may blame only what is there."""
    at_fault = (None, site.astray and site.astray[0].name)
    return finding["code"] == "peer-unreachable" and (
        finding["machine"] in at_fault or "Its own firewall" in finding["summary"]
    )


def _does_harm(recipe, name, rank, patience):
    """Whether plain torch fails with this fault alone."""
    if len(recipe.faults) == 1:
        return True
    with scratch_lab() as lab:
        return not plain.trains(replace(recipe, faults=((name, rank),)).build(lab).hosts, patience)


def _try_script(site, outcome):
    verdict = outcome.report["verdict"]
    if verdict not in (["works"] if outcome.healthy else ["fixed", "blocked"]):
        outcome.misses.append(f"the verdict is {verdict}")
    if outcome.report["validated"]:
        outcome.script_run = True
        jobs = [host.start("./unhang-out/launch.sh", _JOB) for host in site.hosts]
        for job in jobs:
            if f"trained in a world of {len(jobs)}" not in job.wait(300).stdout:
                outcome.misses.append(f"the validated script did not train: {job.output[-300:]}")


def _try_fixes(site, errors, outcome):
    """Where every error comes with commands, they alone must make plain torch train."""
    if not errors or not all(error["fix"]["commands"] for error in errors):
        return
    if outcome.report["evidence"]["unpaired"]:
        return  # its fixes promise a pairing, which may show more
    for error in errors:
        everywhere = "on every machine" in error["fix"]["summary"]
        for host in (h for h in site.hosts if everywhere or h.name == error["machine"]):
            shown = host.sh("\n".join(["{", *error["fix"]["commands"], "} >&2", "env -0"]))
            host.env = dict(line.split("=", 1) for line in shown.split("\0") if line)
    outcome.fixes_run = True
    if not plain.trains(site.hosts, plain.LONG_PATIENCE):
        outcome.misses.append("plain torch still fails after the fixes")
