import socket
import tempfile
from pathlib import Path

from unhang.core.job.watch.foreground import watch

JOBS = Path(__file__).with_name("jobs.py")


def line_of(comment):
    lines = JOBS.read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return f"{JOBS}:{number}"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def watch_quietly(command, **options):
    """The outcome, and the job's lines."""
    with tempfile.TemporaryFile() as output:
        outcome = watch(command, output=output, **options)
        output.seek(0)
        return outcome, output.read().decode(errors="replace").splitlines(keepends=True)


def only_error(report, code):
    """The report's one error, which must have this code."""
    errors = [finding for finding in report.findings if finding.severity == "error"]
    assert [finding.code for finding in errors] == [code], report.findings
    return errors[0]
