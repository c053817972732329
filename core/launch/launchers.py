"""The plan for other launchers: Accelerate, Lightning, mp.spawn, Ray, and readers of .env files."""

import re

from ..model.plan import Node, Plan
from ..systems.traits import TRAITS
from .templates import fill

_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


def render_launchers(plan: Plan) -> dict[str, bytes]:
    """Files by name, each named after its machine. Raises BadInput as `scripts.render` does."""
    files = {}
    for node, stem in zip(plan.nodes, _stems(plan.nodes), strict=True):
        suffix, encoding = TRAITS[node.system].shell_suffix, TRAITS[node.system].shell_encoding
        values = {"node": node, "stem": stem, "suffix": suffix}
        files[f"{stem}.env"] = fill("launchers/env", plan, **values).encode()
        files[f"{stem}-accelerate.yaml"] = fill("launchers/config", plan, **values).encode()
        for launcher in (
            "accelerate",
            "lightning",
            "spawn",
            *["ray"] * TRAITS[node.system].runs_model_servers,
        ):
            text = fill(f"launchers/{launcher}", plan, **values)
            files[f"{stem}-{launcher}.{suffix}"] = text.encode(encoding)
    return files


def _stems(nodes: tuple[Node, ...]) -> list[str]:
    """The labels, if they make distinct file names on every system, or else numbers."""
    stems = ["-".join(re.findall("[a-z0-9]+", node.label.lower()))[:40] for node in nodes]
    usable = {stem for stem in stems if stem and not _WINDOWS_DEVICE.fullmatch(stem)}
    return stems if len(usable) == len(nodes) else [f"node{node.node_rank}" for node in nodes]
