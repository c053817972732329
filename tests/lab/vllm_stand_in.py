"""Stands in for `vllm serve` in the quick tests. Files in its folder say how it behaves."""

import http.server
import json
import os
import sys
import time
from pathlib import Path


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"data": [{"id": "model"}]})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        while Path("stuck").exists():
            time.sleep(0.05)
        allowed = self.headers["Authorization"] == "Bearer secret" or "--api-key" not in sys.argv
        self.answer(200 if allowed else 401, {"choices": [{"text": "!"}]})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


print("started with", *sys.argv[1:], "at", os.environ.get("VLLM_HOST_IP"), flush=True)
server = None if "--headless" in sys.argv else http.server.ThreadingHTTPServer(("", 8000), Handler)
while not Path("die").exists():
    if server:
        server.timeout = 0.05
        server.handle_request()
    else:
        time.sleep(0.05)
Path("die").unlink()
