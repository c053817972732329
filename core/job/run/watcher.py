"""The process that stays with a detached job on each machine.

It saves what the ranks are doing. While nobody is attached, it also judges that and keeps the
report. The job does not depend on it.
"""

import asyncio
import contextlib
import os
import shutil
import threading
import time
from pathlib import Path

import msgspec

from ...agent.run_files import RunFiles
from ...model.job import MachineSnapshot
from ...systems.detached import yield_to_job
from ...systems.notifications import notify
from . import folders
from .client import Client, JobState
from .messages import Seen
from .news import WANTED_FILE, News

_LOOK_SECONDS = 0.25


def main(arguments: list[str]) -> int:
    name, label, records = arguments
    folder, files = Path(name), RunFiles(name, label)
    yield_to_job()
    os.environ.pop("SSH_ASKPASS_REQUIRE", None)  # nobody is there to answer
    saving = threading.Thread(target=_save_snapshots, args=(files, records))
    saving.start()
    while folder.is_dir():
        if not saving.is_alive() and (run := folders.saved_run(folder)) and run.ended:
            break
        if not folders.is_attended(folder) and _follow_unattended(folder):
            break
        time.sleep(_LOOK_SECONDS)
    saving.join()
    return 0


def _follow_unattended(folder: Path) -> bool:
    """Until somebody attaches. Returns whether the job has ended."""
    from .following import Following, Wishes

    def tell(state: JobState) -> None:
        if (folder / WANTED_FILE).exists() and (told := news.of(state)):
            notify(*told)

    news = News()
    following = Following(folder, Client(on_state=tell), Wishes(), "unattended")
    state = asyncio.run(following.until(lambda _: folders.is_attended(folder)))
    return state.status is not None


def _save_snapshots(files: RunFiles, records: str) -> None:
    from ...project.uses import UseWatcher
    from ..watch.following import Follower
    from ..watch.meter import Meter
    from ..watch.records import clock

    state = folders.read_state(files)
    root = state.processes[0][0] if state and state.processes else 0
    uses = UseWatcher.of(os.environ, root, lambda: bool(files.read("cleared"))) if root else None
    seen: Seen | None = None

    def save(snapshot: MachineSnapshot) -> None:
        nonlocal seen
        seen = Seen(snapshot, time.time() - clock(), uses.uses if uses else None)
        folders.store(Path(files.path("seen")), msgspec.json.encode(seen))

    def measure() -> None:
        with contextlib.suppress(Exception):  # the ranks are still watched without it
            meter.measure()
            folders.store(Path(files.path("history")), msgspec.json.encode(meter.history))

    def wait(seconds: float) -> int | None:
        end = time.monotonic() + seconds
        while True:
            if seen and uses and uses.uses != seen.uses:
                save(seen.snapshot)
            state = folders.read_state(files)
            if state and state.asked and not follower.interruptions:
                follower.interrupt()
            if not (state and folders.is_running(state)) or state.ending:
                return state.status if state else 1
            if meter.is_due:
                measure()
            if (left := end - time.monotonic()) <= 0:
                return None
            time.sleep(min(left, _LOOK_SECONDS))

    try:
        if root:
            folder = Path(records) if records else None
            follower, meter = Follower(folder, root, wait), Meter(folder, root)
            for snapshot in follower.snapshots():
                if snapshot.status is not None:
                    measure()
                if uses and snapshot.status is not None:
                    uses.finish()
                save(snapshot)
    finally:
        shutil.rmtree(records, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.remove(files.path("watcher"))
