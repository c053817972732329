"""Asks this machine's model server for one token. Its /health answers even when ranks are dead."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
from dataclasses import dataclass

from .flags import count_of
from .server_line import ServerLine

STARTING_INTERVAL, SERVING_INTERVAL = 1.0, 20.0
PATIENCE = 20.0
"""For a token, or for any sign of work on other requests."""
_MAX_ANSWER = 2**22
_TESTS: dict[str, dict[str, object]] = {
    "/v1/completions": {"prompt": "Hello", "max_tokens": 1},
    "/v1/embeddings": {"input": "Hello"},
}


@dataclass(frozen=True)
class Answer:
    outcome: str
    """closed, token, rejected, failed, busy or silent."""
    status: int = 0


class Probe:
    """`latest` is None until the server listens."""

    def __init__(self, line: ServerLine, own_address: str) -> None:
        self._line, serve = line, line.serve
        bound = line.given("--host") or serve.host
        self._host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound)
        self.port = count_of(line.arguments, "--port") or serve.port
        self._secure = bool(line.given("--ssl-certfile"))
        self._key = line.given("--api-key") or os.environ.get(serve.key_variable, "")
        shown = bound if bound == self._host else own_address
        shown = f"[{shown}]" if ":" in shown else shown
        self.url = f"http{'s' * self._secure}://{shown}:{self.port}"
        self.latest: Answer | None = None
        self.has_served = self.is_over = False

    def is_listening(self) -> bool:
        with contextlib.suppress(OSError, ValueError, OverflowError):
            socket.create_connection((self._host, self.port), 2).close()
            return True
        return False

    def run(self) -> None:
        """For a thread of its own."""
        may_sleep = self._line.given(self._line.serve.sleep_flag) is not None
        while not (self.is_over or (self.has_served and may_sleep)):
            answer = self.ask()
            if self.latest or answer.outcome != "closed":
                self.has_served |= answer.outcome == "token"
                self.latest = answer
            in_doubt = answer.outcome in ("closed", "silent") or answer.status == 503
            time.sleep(STARTING_INTERVAL if in_doubt else SERVING_INTERVAL)

    def ask(self) -> Answer:
        if not self.is_listening():
            return Answer("closed")
        try:
            status, models = self._request("/v1/models")
            if status != 200:
                return Answer("rejected" if status < 500 else "failed", status)
            return self._complete(json.loads(models)["data"][0]["id"])
        except socket.timeout:
            return Answer("silent")
        except OSError:
            return Answer("closed")
        except (ValueError, LookupError, TypeError):
            return Answer("rejected", 200)

    def _complete(self, model: str) -> Answer:
        for path, test in _TESTS.items():
            try:
                status, body = self._request(path, {"model": model, **test}, PATIENCE / 2)
            except socket.timeout:  # Only now, since each request adds a line to the server's log.
                before = self._progress()
                try:
                    status, body = self._request(path, {"model": model, **test}, PATIENCE / 2)
                except socket.timeout:
                    return Answer("silent" if self._progress() == before else "busy")
            if status == 200 and json.loads(body).keys() & {"choices", "data"}:
                return Answer("token", status)
            if status >= 500 and status != 501:
                return Answer("failed", status)
        return Answer("rejected", status)

    def _progress(self) -> list[str]:
        lines = self._request("/metrics")[1].decode(errors="replace").splitlines()
        return [line for line in lines if line.startswith(self._line.serve.progress)]

    def _request(
        self, path: str, body: object = None, seconds: float = PATIENCE
    ) -> tuple[int, bytes]:
        import http.client  # slow to load, and a training job has no use for it

        connection = http.client.HTTPConnection(self._host, self.port, timeout=seconds)
        if self._secure:  # Its certificate is for a public name, and this stays on the machine.
            import ssl

            context = ssl._create_unverified_context()
            connection = http.client.HTTPSConnection(
                self._host, self.port, timeout=seconds, context=context
            )
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        try:
            data = None if body is None else json.dumps(body)
            connection.request("POST" if data else "GET", path, data, headers)
            response = connection.getresponse()
            return response.status, response.read(_MAX_ANSWER)
        except http.client.HTTPException as error:
            raise ConnectionError from error
        finally:
            connection.close()
