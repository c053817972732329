"""What to run, and how it reaches the other machines."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QTimer

from ...core.agent import commands
from ...core.agent.masking import masked_words
from ...core.base.errors import BadInput, UnhangError
from ...core.base.text import listed
from ...core.base.values import TEXT_LIMIT
from ...core.job.run.client import RunOptions
from ...core.lint import lint_files
from ...core.model.options import DEFAULT_OUT, Options
from ...core.model.plausible import MAX_ITEMS
from ...core.model.state import Proposal
from ...core.pairing.code import new_code
from ...core.project.findings import EVERYTHING
from ...core.reports.export import export
from ...core.systems.desktop import SCRIPT_PREFIX, join_words
from ...core.systems.program import command_there
from ..export import scripts_of
from ..widgets.code import Command
from ..widgets.controls import Button
from ..widgets.fields import PathField, ask_for_files, field
from ..widgets.layout import GAP, Card, Panel, Part, Slot, column, heading, labelled, row
from ..widgets.notes import remark
from ..widgets.text import Text
from ..widgets.theme import font
from .job_client import Work
from .job_result import JobResult
from .remembered import split_command
from .start_form import words
from .step import Page

PAIRING_SECONDS = 3600.0
READING_MS = 1000
"""A command that has just appeared cannot be started by a press that was meant for another."""


class RunForm(Panel):
    def __init__(self, page: Page, follow: Callable[[Work], None]) -> None:
        super().__init__()
        self._page, self._follow, remembered = page, follow, page.remembered
        script = Path(remembered.script)
        earlier = f"{join_words([script.name])} {remembered.arguments}" if script.name else ""
        folder = remembered.project or str(script.absolute().parent if script.name else Path.cwd())
        self.folder = PathField("The project's folder", folder, folder=True)
        self.command = field("", remembered.job or earlier.strip(), "train.py --epochs 3")
        self.command.setFont(font(0.95, mono=True))
        self.command.returnPressed.connect(self.start)
        self.command.textChanged.connect(page.changed)
        choose = Button("Choose a script…", self._choose)
        typed = row(self.command, choose, grow=self.command)
        self._ssh = field("", remembered.ssh, "user@host. By default, those that were last reached")
        self._ssh_field = labelled("The other machines, over SSH", self._ssh)
        self._offer, self._problem, self._about = Slot(), Slot(), Text(kind="muted")
        self._linted = JobResult()
        lint = Button("Look for mistakes", self._lint, "code")
        self._start = Button("Start", self.start, "play", "primary")
        form = Card(
            labelled("The project's folder", self.folder, self.folder.edit),
            labelled("Your script and its arguments, or a server's command", typed, self.command),
            *(self._ssh_field, self._about, self._problem),
            row(lint, None, self._start),
        )
        self.setLayout(column(self._offer, form, self._linted, gap=GAP))
        self.for_the_others = ""
        """What a machine without a window runs, to take part in the job that is starting."""
        self._taken: Proposal | None = None

    @property
    def offer(self) -> Proposal | None:
        """The host's, until it has been taken."""
        view = self._page.view
        proposal = view.state.proposal if view.live and view.role == "join" else None
        return None if proposal == self._taken else proposal

    @property
    def is_paired(self) -> bool:
        """With other machines, by a code."""
        view = self._page.view
        return view.live and view.paired and len(view.state.targets) < len(view.machines) - 1

    def present(self) -> None:
        view = self._page.view
        others = listed(m.label for n, m in enumerate(view.machines) if n != view.state.me)
        about = "The machines are compared first. You are asked before anything is copied."
        if view.alone:
            about = "It runs on this machine, through the launch script."
        elif self.is_paired and view.role == "join":
            about = f"Start the job on {view.label(0)} first. Its command then appears here."
        elif self.is_paired:
            about = f"The command is shown on {others}, where one press starts it. "
            about += "The machines are compared first. Without SSH, nothing is copied."
        self._about.set("" if self.offer else about)
        self._ssh_field.setVisible(not (view.alone or self.is_paired or view.state.targets))
        self._start.setVisible(not (self.is_paired and view.role == "join"))
        self._offer.fill(self.offer, self._show_offer)

    def _show_offer(self) -> Iterator[Part]:
        def take() -> None:
            self.command.setText(command)
            self.start()

        if self.offer:
            command = join_words(self.offer.command)
            start = Button("Start it here", take, "play", "primary")
            start.setEnabled(False)
            QTimer.singleShot(READING_MS, start, lambda: start.setEnabled(True))
            about = Text("It runs here only if you start it, in the folder below.")
            title = heading(f"{self._page.view.label(0)} asks you to start this job")
            shown = Command(command, "the job's command")
            yield Card(title, shown, row(about, start, grow=about), kind="banner-info")

    def _choose(self) -> None:
        def take(names: list[str]) -> None:
            script, folder = Path(names[0]), (self.folder.path or Path()).absolute()
            if not script.is_relative_to(folder) or folder == Path.home():
                self.folder.edit.setText(str(folder := script.parent))
            self.command.setText(join_words([str(script.relative_to(folder))]))

        ask_for_files(self, "Choose your script", take, start=str(self.folder.path or ""))

    def _typed(self) -> tuple[Path, list[str]]:
        self._problem.fill(None, list)
        folder = (self.folder.path or Path()).absolute()
        if not os.path.isdir(folder):
            raise BadInput(f"There is no folder {folder}.")
        if not (command := split_command(self.command.text())):
            raise BadInput("Choose your training script, or type a command.")
        remembered = self._page.remembered
        remembered.project, remembered.job = str(folder), self.command.text()
        return folder, command

    def _refuse(self, problem: str) -> None:
        self._problem.fill(problem, lambda: [remark("failed", problem)])

    def _lint(self) -> None:
        try:
            folder, command = self._typed()
        except BadInput as error:
            return self._refuse(str(error))
        path = folder / next((word for word in command if word.endswith(".py")), "")
        self._linted.run(f"Reading {path.name}…", lambda: lint_files([path]))

    def start(self, *, anyway: bool = False, copy: bool | None = None) -> None:
        try:
            folder, command = self._typed()
            os.chdir(folder)  # A job's paths are relative to its project, as in a terminal.
            options = RunOptions(
                command=command,
                out=folder / DEFAULT_OUT,
                allow_differences=[EVERYTHING] * anyway,
                copy=copy,
            )
            self._follow(self._work(folder, options))
        except (UnhangError, OSError) as error:
            self._refuse(str(error))

    def _work(self, folder: Path, options: RunOptions) -> Work:
        view, self.for_the_others = self._page.view, ""
        scripts, report, targets = scripts_of(view), view.state.report, view.state.targets
        if scripts and report:
            export(options.out, report, scripts)
        elif view.live or view.alone:
            raise BadInput("No launch script has passed the live test yet, so no job can start.")
        if not (view.alone or self.is_paired):
            ssh = [target.destination for target in targets] or words(self._ssh.text())
            return lambda run: run.start(replace(options, ssh=ssh))
        script = f"{SCRIPT_PREFIX}{DEFAULT_OUT / next(iter(scripts))}"
        typed = options.command
        launched = replace(options, command=[script, *commands.script_arguments(typed)])
        if view.alone:
            return lambda run: run.start_here(launched, folder)
        pairing = self._pairing(masked_words(typed))
        shown = join_words(masked_words(launched.command))
        if view.role == "host":
            self.for_the_others = f"{command_there()} join {pairing.code} -- {shown}"
        return lambda run: run.start_paired(pairing, launched)

    def _pairing(self, command: list[str]) -> Options:
        """The job pairs anew, at the addresses that have just been tested."""
        view = self._page.view
        nodes = view.state.plan.nodes if view.state.plan else ()
        peers = [node.endpoint.address for n, node in enumerate(nodes) if n != view.state.me]
        if len(command) > MAX_ITEMS or max(map(len, command)) > TEXT_LIMIT:
            raise BadInput("That command is too long to show there. Put it in a shell script.")
        if view.role == "host":
            self._page.requested.emit(proposal := Proposal(tuple(command), new_code().text))
            both = Options(code=proposal.code, peers=peers, wait=PAIRING_SECONDS)
            return replace(both, role="host", machines=len(view.machines))
        if not (offer := self.offer):
            raise BadInput(f"Start the job on {view.label(0)} first.")
        self._taken = offer
        return Options(role="join", code=offer.code, peers=peers[:1], wait=PAIRING_SECONDS)
