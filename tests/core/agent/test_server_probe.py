import http.server
import itertools
import threading

import pytest

from tests.core.agent.test_server_line import line
from unhang.core.agent import server_probe
from unhang.core.agent.server_stages import News, with_answer

NEVER = 0


@pytest.fixture
def news_of():
    """What the head says of a server that gives these statuses, by path."""
    statuses, tokens, over = {}, itertools.count(), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            if (status := statuses.get(self.path, 404)) == NEVER:
                return over.wait()
            self.send_response(status)
            self.end_headers()
            count = next(tokens) if status == 200 else 0
            metrics = f"vllm:generation_tokens_total {count}".encode()
            self.wfile.write(metrics if self.path == "/metrics" else b'{"data": [{"id": "m"}]}')

        do_POST = do_GET

    def ask(given, *, has_served=False):
        statuses.update({"/v1/models": 200, **given})
        probe = server_probe.Probe(line(f"vllm serve m --port {server.server_port}", 0), "10.0.0.1")
        probe.latest, probe.has_served = probe.ask(), has_served
        return with_answer(News("starting"), probe, "vLLM")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield ask
        over.set()
        server.shutdown()


@pytest.mark.parametrize("path", ["/v1/completions", "/v1/embeddings"])
def test_a_real_answer_means_serving(news_of, path):
    assert news_of({path: 200}).stage.startswith("serving at http://10.0.0.1:")


def test_a_refusal_is_neither_a_token_nor_a_fault(news_of):
    news = news_of({"/v1/models": 401})
    assert "not tested" in news.stage and not (news.serves or news.symptom)


def test_an_error_is_a_fault_although_health_is_good(news_of):
    news = news_of({"/health": 200, "/v1/completions": 500}, has_served=True)
    assert news.stage == "not serving" and "500" in news.symptom


@pytest.mark.long
@pytest.mark.parametrize(("metrics", "serves"), [(200, True), (404, False)])
def test_a_server_that_works_on_other_requests_is_not_stuck(news_of, monkeypatch, metrics, serves):
    monkeypatch.setattr(server_probe, "PATIENCE", 0.2)
    news = news_of({"/v1/completions": NEVER, "/metrics": metrics}, has_served=True)
    assert (news.serves, "no token" in news.symptom) == (serves, not serves)
