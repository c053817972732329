"""This machine's part: it answers the host's requests about its copy of the project."""

import functools
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..base.errors import UnhangError
from ..model.uses import Site
from ..recorder.uses import FOLDER_VARIABLE
from ..systems.local import SYSTEM
from ..systems.traits import TRAITS
from . import messages as m
from . import names, variables
from .files import Files, is_text
from .history import History, digest_of_command
from .journal import Journal, Setup
from .memory import Memory
from .needs import Finder
from .packages import read_software
from .receiving import Receiver


class LocalProject:
    def __init__(
        self,
        folder: Path,
        command: Sequence[str],
        python: str | None,
        given: Mapping[str, str],
    ) -> None:
        """`given` are the variables that the job gets besides this process's own."""
        self._command, self._python = command, python
        self.environment = {**os.environ, **given}
        self.folders = names.Folders(folder, self.environment)
        self.memory = Memory(self.folders.project)
        self.history = History(self.folders, self.memory)
        self.for_the_job: dict[str, str] = dict(given)
        """Once the job may start, also the variable that makes the ranks note what they use."""
        self._script = ""
        self._buckets: list[list[str]] = []
        self._compared = m.Needs()

    @functools.cached_property
    def files(self) -> Files:
        return Files(self.folders, self.memory, self.history)

    @functools.cached_property
    def _receiver(self) -> Receiver:
        return Receiver(self.folders, self.files)

    @functools.cached_property
    def description(self) -> m.Description:
        self.history.catch_up()
        finder = Finder(self.folders, self.environment)
        finder.follow_command(self._command)
        self._script = finder.script
        return m.Description(
            site=Site(system=SYSTEM.name, folders=self.folders.starts()),
            exists=os.path.isdir(self.folders.project),
            needs=finder.needs(self.history),
            used=self.history.used_by(self._script, self._command),
            has_rsync=TRAITS[SYSTEM.name].has_rsync and bool(shutil.which("rsync")),
            has_running_job=any(j.is_running for j in Journal.all_in(self.memory.folder)),
        )

    def answer(self, request: m.Comparing | m.Copying) -> Any:
        try:
            return self._answer(request)
        except OSError as error:
            raise UnhangError(f"{error.filename or 'A file'}: {error.strerror}.") from None

    def _answer(self, request: m.Comparing | m.Copying) -> Any:
        match request:
            case m.Describe():
                return self.description
            case m.ReadClock():
                return time.time()
            case m.TakeSurvey(needs):
                return self._survey(needs)
            case m.ListFiles(buckets):
                chosen = (bucket for n, bucket in enumerate(self._buckets) if n in buckets)
                return {name: self.files.found[name] for bucket in chosen for name in bucket}
            case m.Digest(wanted):
                return self.files.digests(wanted)
            case m.Expect(sizes):
                return self._receiver.expect(sizes)
            case m.Sees(name):
                return os.path.exists(self.folders.path(name))
            case m.CountArrived():
                return self._receiver.count_arrived()
            case m.Verify(digests):
                return self._receiver.verify(digests)
            case m.PutInPlace(arrivals):
                return self._receiver.put_in_place(arrivals)
            case m.Conclude():
                return self._conclude(request)
            case m.Leave():
                return self.files.save()

    def _survey(self, needs: m.Needs) -> m.Survey:
        self._compared, files = needs, self.files
        files.scan(needs.places)
        files.digests([name for name, file in files.found.items() if is_text(name, file.size)])
        self._buckets = files.buckets()
        wanted = (n for n in needs.variables if not variables.belongs_to_a_machine(n))
        return m.Survey(
            buckets=tuple(map(files.summary, self._buckets)),
            too_large=tuple(files.too_large),
            linked=files.linked,
            software=read_software(self._python, needs.imports) if self._python else None,
            variables={
                name: variables.shown(name, self.environment[name])
                for name in wanted
                if name in self.environment
            },
        )

    def _conclude(self, request: m.Conclude) -> None:
        self.files.agree(request.unequal)
        self.files.save()
        self._receiver.tidy()
        places = [place for place in self._compared.places if place not in self.files.too_large]
        setup = Setup(
            run=request.run,
            site=replace(self.description.site, login=request.login),
            script=self._script,
            command=digest_of_command(self._command),
            places=tuple(places),
            unequal=request.unequal,
            allowed=request.allowed,
            compared_variables=self._compared.variables,
        )
        try:
            self.for_the_job[FOLDER_VARIABLE] = str(Journal.begin(self.memory.folder, setup))
        except OSError:
            return  # a full or read-only home is no reason to stop
