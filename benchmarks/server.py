"""A scripted chat server that costs almost no CPU, so that a benchmark measures the client.

The model's name sets its behaviour: `m` answers at once, `m-200` after 200 ms, `m-uneven` after 20 ms to 1 s with a
mean of 200 ms, `m-long` with about 2,000 tokens. A GET returns how many requests it has answered.
"""

import asyncio
import random
import re
from contextlib import contextmanager
from multiprocessing import Pipe, Process

import msgspec
import uvloop

LONG = "Let us weigh each of the options with care, one after another. " * 150 + "The answer is B."


class Connection(asyncio.Protocol):
    answered = 0

    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        head, blank, body = self.buffer.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: *(\d+)", head, re.I)
        if not blank or len(body) < int(length[1] if length else 0):
            return
        self.buffer = b""
        if head.startswith(b"GET"):
            return self.send(Connection.answered)
        model = msgspec.json.decode(body)["model"]
        message = {"role": "assistant", "content": LONG if model == "m-long" else "The answer is B."}
        reply = {"id": "1", "object": "chat.completion", "created": 1, "model": model}
        reply["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
        reply["usage"] = {"prompt_tokens": 80, "completion_tokens": 5, "total_tokens": 85}
        Connection.answered += 1
        if model == "m-200":
            asyncio.get_running_loop().call_later(0.2, self.send, reply)
        elif model == "m-uneven":
            asyncio.get_running_loop().call_later(min(1, 0.02 + random.expovariate(1 / 0.1808)), self.send, reply)
        else:
            self.send(reply)

    def send(self, value):
        body = msgspec.json.encode(value)
        if not self.transport.is_closing():
            head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
            self.transport.write(head + body)


def _main(parent):
    async def listen():
        server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=2048)
        parent.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    uvloop.run(listen())


@contextmanager
def serving():
    """The URL of a server in a process of its own."""
    ours, theirs = Pipe()
    process = Process(target=_main, args=(theirs,), daemon=True)
    process.start()
    try:
        yield f"http://127.0.0.1:{ours.recv()}/v1"
    finally:
        process.kill()
