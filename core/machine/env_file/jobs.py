"""Which of a script's commands is the job, and what settings it gets."""

import itertools
import re
from collections.abc import Mapping, Sequence

from ...agent.commands import program
from ...agent.engines import ENGINES
from ...base.errors import BadInput
from ...model.variables import KNOWN
from .launchers import Settings, launcher_in, launcher_settings
from .scope import LAUNCHER, NOT_UTF8, UNKNOWN, Job, Scope, Values

__all__ = ["Settings", "note_command", "settings_of"]

_STARTS_A_JOB = re.compile(
    r"python[\d.]*w?|py|torchrun|accelerate|deepspeed|mpirun|mpiexec|(ba)?sh|.*\.(py|sh|cmd|bat|ps1)"
    + "".join(f"|{engine.package}" for engine in ENGINES)
)
_WRAPPERS = {
    *("env", "nohup", "exec", "time", "timeout", "nice", "setsid", "stdbuf", "taskset", "numactl"),
    *("srun", "uv", "poetry", "pixi", "conda", "mamba", "micromamba", "start", "call"),
}
"""These pass on their environment to a command among their arguments."""
_START_NOTHING = {
    *("true", ":", "echo", "printf", "write-host", "write-output", "title", "eval"),
    *("which", "where", "type", "command", "get-command", "pkill", "pgrep", "killall", "grep"),
    *("mkdir", "rm", "cd", "tee", "tail", "cat"),
}


def note_command(scope: Scope, words: Sequence[str], own: Values) -> None:
    """`own` holds the variables that are set for this command alone."""
    if not words or words[0].lower() in _START_NOTHING:
        return
    first, given = program(words[0]), dict(own)
    environment = scope.environment()
    if first in _WRAPPERS:
        launchers = (
            n for n in range(len(words)) if launcher_in(words[n : n + 3]) and _is_job(words[n])
        )
        jobs = (n for n, word in enumerate(words) if _is_job(word))
        start = next(launchers, next(jobs, len(words)))
        for before, word in itertools.pairwise(words[:start]):
            name, equals, value = word.partition("=")
            if equals and name.isidentifier():
                given[name] = value
            elif first == "env" and before == "-u":
                scope.mentioned.add(word)
                environment.pop(word, None)
            elif first == "env" and word.startswith("-") and word != "-u":
                raise scope.refusal(f"cannot read env {word[:20]}")
        words = words[start:] or words
    scope.mentioned.update(given)
    if LAUNCHER.search(" ".join(words)) and not launcher_in(words):
        raise scope.refusal(
            f"the job is started through {UNKNOWN.sub('…', first)}, which may change its settings"
        )
    if _is_job(words[0]) or not set(given).isdisjoint(KNOWN):
        scope.jobs.append(Job(scope.line, words, environment | given))


def _is_job(word: str) -> bool:
    name = program(word)
    return bool(_STARTS_A_JOB.fullmatch(name) or UNKNOWN.fullmatch(name))


def settings_of(scope: Scope) -> Settings:
    """A file that starts no job is one that is loaded, so all its variables count."""
    launched, others = [], []
    for job in scope.jobs:
        scope.line = job.line
        own = _changes(scope, job.environment)
        if (flags := launcher_settings(scope, job)) is not None:
            launched.append((job.line, own | flags))
        elif own:
            others.append((job.line, own))
    at_end = _changes(scope, scope.environment() if scope.jobs else scope.values)
    *earlier, (line, settings) = launched or others or [(0, at_end)]
    for _, found in (*earlier, (line, settings)):
        for name, value in found.items():
            scope.require_known(name, value or "")
            if "\0" in (value or ""):
                raise BadInput(f"{scope.path}: the value of {name} is not text.")
            if "\ufffd" in (value or ""):
                raise BadInput(f"{scope.path}: cannot read the value of {name}. {NOT_UTF8}")
    for other_line, found in earlier:
        if different := [name for name in found if found[name] != settings.get(name)]:
            raise BadInput(
                f"{scope.path}, lines {other_line} and {line}: two jobs start, with different "
                f"values of {different[0]}. Keep one of them in a copy of the file."
            )
    if not settings:
        kept = _changes(scope, scope.values)
        raise BadInput(
            f"{scope.path} does not export {', '.join(kept)}, so its job gets no such variable."
            if kept
            else f"{scope.path} sets no distributed variable, such as MASTER_ADDR=192.168.1.10."
        )
    return settings


def _changes(scope: Scope, environment: Mapping[str, str]) -> Settings:
    return {
        name: environment.get(name)
        for name in KNOWN
        if name in scope.mentioned and (name in environment or name in scope.inherited)
    }
