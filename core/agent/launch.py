"""A launch script's agent: it checks this machine, meets the others, and starts torchrun."""

from __future__ import annotations

import argparse
import base64
import contextlib
import os
import socket
import sys
from typing import Callable, NoReturn

from . import checks, commands, console, job_start, same_files
from .checks import Refusal
from .meeting import Meeting
from .plan import Plan, set_variables
from .run_files import RunFiles, new_folder
from .script_job import ScriptJob
from .server_job import ServerJob


def usage(file: str) -> list[str]:
    return [
        f"Usage: {file} [OPTIONS] [-m | --each-rank | --once] COMMAND...",
        "Run the same command on each machine, in any order:",
        f"  {file} train.py --epochs 3           a Python script, or -m and a module",
        f"  {file} --each-rank uv run train.py   any program, once for each rank",
        f"  {file} --once ./run.sh               a program that starts its own ranks",
        *[f"  {file} vllm serve MODEL              vLLM, or SGLang"] * file.endswith(".sh"),
        "Options: --max-restarts N, --master ADDRESS, --any-world, --allow-differences",
    ]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message}. See --help.", 2)


def _read_options(options: list[str], plan: Plan) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    for mode in "--each-rank", "--once":
        parser.add_argument(mode, dest="mode", action="store_const", const=mode, default="")
    parser.add_argument("--master", default=plan.master)
    parser.add_argument("--max-restarts", "--max_restarts", type=int, default=0)
    parser.add_argument("--any-world", action="store_true")
    parser.add_argument("--allow-differences", action="store_true")
    chosen = parser.parse_args(options)
    try:
        socket.inet_pton(checks.family_of(plan.own.address), chosen.master)
    except OSError:
        like = plan.nodes[0].address
        raise Refusal(f"--master takes an address like {like}, not {chosen.master!r}.", 2) from None
    if chosen.max_restarts < 0:
        raise Refusal("--max-restarts takes a number from 0 up.", 2)
    return chosen


def main(plan: Plan, folder: str, arguments: list[str]) -> int:
    """`folder` holds this package and the hook."""
    file = os.path.basename(plan.script)

    def say(text: str) -> None:
        with contextlib.suppress(OSError):
            print(f"{file}: {text}", file=sys.stderr, flush=True)

    if len(arguments) == 1 and arguments[0].startswith("--base64="):  # a shell would damage them
        arguments = base64.b64decode(arguments[0][9:]).decode().split("\0")[:-1]
    options, command = commands.split_options(arguments)
    files = job_start.given_files()
    plan.own.label = files.label if files else plan.own.label
    kind = ServerJob if commands.server_in(command) else ScriptJob
    job = kind(job_start.new_state(plan.own.label, command), folder, plan, say)
    signals = console.handling((*console.ENDING, *console.WARNINGS), job.on_signal)
    with signals, job_start.supervising(job, files):
        if notice := os.environ.pop(job_start.NOTICE, ""):
            say(notice)
        asks_for_help = "--help" in options or command[:1] in (["-h"], ["/?"])
        if asks_for_help or not command:
            print(*usage(file), sep="\n", file=sys.stderr)
            return 0 if asks_for_help else 2
        try:
            _start(job, plan, _read_options(options, plan), command, say)
        except Refusal as refusal:
            return job.refuse(refusal)
        job.state.commit = job_start.git_commit()
        return job.run()


def _start(
    job: ScriptJob,
    plan: Plan,
    options: argparse.Namespace,
    command: list[str],
    say: Callable[[str], None],
) -> None:
    plan.master, mode, torch = options.master, options.mode, checks.torch_release()
    checks.follow_address(plan, say)
    checks.require_port(plan)
    if isinstance(job, ServerJob):
        problem = job.prepare(command)
    else:
        set_variables(plan, mode, torch)
        problem = checks.command_problem(plan, mode, command)
    # Ranks of another release of torch would hang on the store of this one's torchrun.
    if mode and not options.max_restarts and commands.leaves_environment(command, plan.python):
        torch = ()
    run = os.path.basename(job.files.folder) if job.files else ""
    starts_all = bool(os.environ.pop(job_start.STARTS_ALL, ""))
    files = {} if starts_all else same_files.describe(command)
    hello = {
        "problem": problem,
        "command": commands.shared_words(command),
        "allows": options.allow_differences or starts_all,
        "typed": job.state.command,
        "run": run if starts_all else "",
        "torch": list(torch),
        "files": files,
        "folder": os.getcwd(),
    }
    meeting = Meeting(plan, hello, say, job.refuse_if_stopped)
    agreed = meeting.hold(lambda: run or _keep_run(job, plan, ""))
    if not job.files and agreed["run"]:
        _keep_run(job, plan, str(agreed["run"]))
    if plan.windows:
        meeting.leave_master_port()
    if meeting.links:
        left = "" if hello["allows"] else same_files.not_compared(command, files)
        say(f"All machines are here. Starting the job. {left}".strip())
    job.join(meeting.links, any_world=options.any_world)
    if not isinstance(job, ServerJob):
        os.environ.update(job_start.hook_variables(job.notes.folder, os.environ))
    rank = command if mode else [plan.python, "-u", *command]
    # The torchruns of two releases can hang on each other.
    has_torchrun = not plan.windows and torch and agreed["same_torch"]
    try:
        if isinstance(job, ServerJob):
            job.start_server(options.max_restarts, shows_others=not starts_all)
        elif mode == "--once":
            job.start_launcher(command, options.max_restarts)
        elif has_torchrun:
            job.start_torchrun(rank, options.max_restarts)
        elif options.max_restarts:
            needs = "which needs Linux and the same release of torch on every machine"
            raise Refusal(f"Restarts are made by torchrun, {needs}. Leave out --max-restarts.", 2)
        else:
            job.start_ranks(rank)
    except OSError as error:
        raise Refusal(f"{plan.own.label} cannot start {command[0]}: {error.strerror}.") from None


def _keep_run(job: ScriptJob, plan: Plan, name: str) -> str:
    """For `unhang status` and `stop`, beside the script. Returns the run's name."""
    with contextlib.suppress(OSError):
        safe = "".join(letter for letter in name[:40] if letter in "0123456789-")
        folder = new_folder(os.path.dirname(plan.script), safe)
        job_start.keep_state(job, RunFiles(folder, plan.own.label))
        return os.path.basename(folder)
    return ""
