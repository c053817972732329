"""Filling the files in resources/templates from a plan, all of whose text may be hostile."""

import contextlib
import functools
import ipaddress
import re
import textwrap
from importlib import resources
from typing import TYPE_CHECKING

import msgspec

from ..base import quoting
from ..base.addresses import with_port
from ..base.errors import BadInput
from ..base.text import listed, printable
from ..model.plan import Node, Plan, Setting
from ..model.variables import FROM_LAUNCHER, TUNING
from ..systems.traits import assignment
from . import batch

if TYPE_CHECKING:
    import jinja2

COMMENT_WIDTH = 96

MARK = "==== No settings below this line. The rest checks this machine and starts torchrun. ===="

IF_BOTH = "by its address or its name. Set UNHANG_NODE to one."
IF_MOVED = "If it is one of them, set UNHANG_NODE to its number, counting from 0."

READ_SELF = (
    "import sys; "
    r"exec('\n'.join(open(sys.argv[1], encoding='utf-8').read().split('\n#---\n')[1::2]))"
)
"""Runs the Python parts of a Windows script, which no command line could carry."""

STALE = (
    *FROM_LAUNCHER,
    "GLOO_SOCKET_IFNAME",
    "GLOO_DEVICE_TRANSPORT",
    "NCCL_SOCKET_IFNAME",
    "NCCL_SOCKET_FAMILY",
    "NCCL_COMM_ID",
    "PYTHON_EXEC",
)
"""Left over in a shell, any of these would send the job off its plan."""


def fill(template: str, plan: Plan, **values: object) -> str:
    """The template gets the plan, and as `nodes` its nodes in the order of rank."""
    nodes = sorted(plan.nodes, key=lambda node: node.node_rank)
    if [node.node_rank for node in nodes] != list(range(len(nodes))):
        raise BadInput("The plan does not number its machines once each, from 0.")
    plan = msgspec.structs.replace(plan, nodes=tuple(nodes))  # for a digest that ignores order
    return (
        _environment()
        .get_template(f"{template}.j2")
        .render(plan=plan, file=template, nodes=nodes, **values)
    )


def address(node: Node) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    with contextlib.suppress(ValueError):
        parsed = ipaddress.ip_address(node.endpoint.address)
        if not getattr(parsed, "ipv4_mapped", None):  # shells would disagree on whose it is
            return parsed
    raise BadInput(f"The plan's {node.endpoint.address!r} is not an IP address of an adapter.")


def tuning(node: Node) -> list[Setting]:
    """The node's settings, but for those that a launcher gives each rank."""
    settings = [setting for setting in node.settings if setting.name not in FROM_LAUNCHER]
    if unknown := [setting.name for setting in settings if setting.name not in TUNING]:
        raise BadInput(f"The plan sets {unknown[0]!r}, which is not a distributed setting.")
    return settings


def torchrun(plan: Plan, node: Node) -> str:
    """Reads the same in every shell. Old releases know these options only with underscores."""
    return (
        f"torchrun --nnodes={len(plan.nodes)} --node_rank={node.node_rank} "
        f"--nproc_per_node={node.procs} --master_addr={address(plan.master)} "
        f"--master_port={plan.port} train.py"
    )


def known_by_name(nodes: list[Node]) -> list[Node]:
    """Those whose host name no other has, as far as any script can tell names apart."""
    names = [_plain(_line(node.hostname)[:15]).lower() for node in nodes]
    return [node for node, name in zip(nodes, names, strict=True) if names.count(name) == 1]


def _line(text: str) -> str:
    return printable(" ".join(text.split()))


def _plain(text: str) -> str:
    """Only what cmd leaves alone in any code page, for messages."""
    return re.sub(r"[^A-Za-z0-9 .,:()_-]", "_", text)


def _comment(text: str, indent: int = 0) -> str:
    lines = textwrap.wrap(_line(text), COMMENT_WIDTH - indent, break_on_hyphens=False)
    return "\n".join(f"{' ' * indent}# {line}" for line in lines or ["-"])


def _named(nodes: list[Node]) -> str:
    return listed(f"{_line(node.label)} ({address(node)})" for node in nodes)


def _ranks(node: Node) -> str:
    first, last = node.first_rank, node.first_rank + node.procs - 1
    return f"rank {first}" if first == last else f"ranks {first} to {last}"


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2  # slow to import, and most commands write no script

    from ..agent import as_is
    from ..agent.launch import usage

    folder = resources.files("unhang.resources") / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text("utf-8")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        IF_BOTH=IF_BOTH,
        IF_MOVED=IF_MOVED,
        MARK=MARK,
        READ_SELF=READ_SELF,
        torchrun=torchrun,
        usage=usage,
        agent_files=as_is.sources,
        PACKAGE=as_is.PACKAGE,
        STALE=STALE,
        assignment=assignment,
    )
    environment.tests["loopback"] = lambda node: address(node).is_loopback
    environment.tests["fit_for_dotenv"] = quoting.fits_dotenv
    environment.filters.update(
        sh=quoting.sh,
        with_port=lambda ip, port: quoting.sh(with_port(str(ip), port)),
        powershell=quoting.powershell,
        cmd=quoting.cmd,
        dotenv=quoting.dotenv,
        wildcards=batch.wildcards,
        python=repr,
        address=address,
        tuning=tuning,
        line=_line,
        plain=_plain,
        comment=_comment,
        named=_named,
        ranks=_ranks,
    )
    return environment
