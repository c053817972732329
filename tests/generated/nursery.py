"""Imports torch once, and then forks the ranks of job after job, which it treats as torchrun does.

python nursery.py serve SOCKET MODULE...    # with or without the hooks of watch
python nursery.py ask SOCKET SCRIPT RANKS   # stands for the job, and ends with its status
"""

import contextlib
import json
import os
import signal
import socket
import sys

MONITOR_SECONDS = 0.1
"""As torchrun's."""


def ask(path, script, ranks):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(path)
        link.sendall(json.dumps([script, int(ranks), dict(os.environ)]).encode() + b"\n")
        answers = link.makefile()
        print(answers.readline(), end="", flush=True)  # the ranks' process ids
        sys.exit(int(answers.readline()))


def serve(path, *modules):
    import gc
    import select

    for module in modules:
        name, _, attribute = module.partition(":")
        getattr(__import__(name, fromlist=["*"]), attribute or "__name__")
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        print(flush=True)
        while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
            with server.accept()[0] as link:
                if os.fork() == 0:
                    try:
                        launch(link)
                    finally:
                        os._exit(0)


def launch(link):
    import select

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    script, count, variables = json.loads(link.makefile().readline())
    pids = [os.fork() or run_rank(script, rank, count, variables) for rank in range(count)]
    link.sendall(json.dumps(pids).encode() + b"\n")
    status = 0
    while pids:
        abandoned = select.select([link], [], [], MONITOR_SECONDS)[0]
        for pid in [*pids]:
            if abandoned or status:
                os.kill(pid, signal.SIGKILL if abandoned else signal.SIGTERM)
            ended, how = os.waitpid(pid, 0 if abandoned else os.WNOHANG)
            if ended:
                pids.remove(pid)
                status = status or int(how != 0)
    link.sendall(b"%d\n" % status)


def run_rank(script, rank, count, variables):
    import atexit
    import runpy
    import traceback

    os.chdir(os.path.dirname(script))
    log = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in 1, 2:
        os.dup2(log, stream)
    os.environ.update(variables, GROUP_RANK="0", TORCHELASTIC_RUN_ID="none")
    for prefix in "", "LOCAL_":
        os.environ.update({prefix + "RANK": str(rank), prefix + "WORLD_SIZE": str(count)})
    sys.argv, status = [script], 0
    if worker := sys.modules.get("_unhang.recorder.rank"):
        # As if this process had been started by the watch that asks for it.
        worker.FOLDER = variables["UNHANG_RECORDS"]
        sys.modules["_unhang.recorder.startup"].AT_START[0].update(os.environ)
    try:
        # Python frees a script's objects only as it shuts down. Sooner, gloo can deadlock.
        run_rank.kept = runpy.run_path(script, run_name="__main__")
    except BaseException as error:
        sys.last_value, status = error, 1
        traceback.print_exc()
    with contextlib.suppress(BaseException):
        atexit._run_exitfuncs()
    os._exit(status)


if __name__ == "__main__":
    {"ask": ask, "serve": serve}[sys.argv[1]](*sys.argv[2:])
