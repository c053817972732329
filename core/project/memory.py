"""What a machine remembers of a project. All of it can be deleted, and is then found out again."""

import contextlib
import os
import secrets
import socket
from pathlib import Path
from typing import Any

import msgspec
import platformdirs
import xxhash


def state_folder() -> Path:
    return platformdirs.user_state_path("unhang", appauthor=False)


class Memory:
    def __init__(self, project: str) -> None:
        # Machines may share a home folder.
        key = xxhash.xxh3_64_hexdigest(os.fsencode(f"{socket.gethostname()} {project}"))
        self.folder = state_folder() / "projects" / key

    def load(self, name: str, kind: Any) -> Any:
        """An empty one if the file is missing, damaged, or in another release's format."""
        try:
            return msgspec.msgpack.decode((self.folder / name).read_bytes(), type=kind)
        except (OSError, ValueError):
            return kind()

    def save(self, name: str, value: object) -> None:
        """A full or read-only home is no reason to stop."""
        draft = self.folder / f"{name}.{secrets.token_hex(4)}"
        with contextlib.suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(msgspec.msgpack.encode(value))
                draft.replace(self.folder / name)
            finally:
                draft.unlink(missing_ok=True)
