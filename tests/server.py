"""A scripted OpenAI-compatible server on loopback. For tests only: its replies are no model's."""

import json
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG_UP = object()


class Raw(NamedTuple):
    """A response as it stands."""

    status: int
    body: object
    headers: dict = {}


def prompt_of(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def by_hash(body):
    """A solver whose reply depends on the request alone, and is now and then unreadable."""
    number = sha256(json.dumps([prompt_of(body), body.get("seed")]).encode()).digest()[0]
    return "Hard to tell." if number % 7 == 0 else f"The answer is {'ABCD'[number % 4]}."


def completion(body, text, finish="stop", message=None, **fields):
    said = (
        {"message": {"role": "assistant", "content": text, **(message or {})}} if "messages" in body else {"text": text}
    )
    usage = {"prompt_tokens": len(str(body.get("messages") or body["prompt"]).split()), "completion_tokens": 5}
    return Raw(200, {"model": body["model"], "choices": [{**said, "finish_reason": finish}], "usage": usage, **fields})


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


class Server(ThreadingHTTPServer):
    """`script(body)` returns a reply's text, a Raw response or HANG_UP. Stop strings are honoured."""

    request_queue_size = 1024

    def __init__(self, script=by_hash):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.headers, self.paths = script, [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        self.server.paths.append(self.path)
        reply = self.server.script(body)
        if reply is HANG_UP:
            self.close_connection = True
            return
        if isinstance(reply, str):
            for stop in body.get("stop", []):
                reply = reply.partition(stop)[0]
            reply = completion(body, reply)
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
