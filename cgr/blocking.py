"""Call async code from a script, a thread or a notebook cell alike."""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a loop and a thread of its own, since a kernel's loop is busy. An interrupt cancels it."""
    loop = new_event_loop()
    task = loop.create_task(work)
    finished = threading.Event()

    def drive() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            finished.set()

    threading.Thread(target=drive, name="cgr", daemon=True).start()
    try:
        while not finished.wait(0.5):  # a wait with no limit cannot be interrupted on Windows
            pass
    except BaseException:
        with suppress(RuntimeError):  # the loop has just closed
            loop.call_soon_threadsafe(task.cancel)
        finished.wait()
        raise
    return task.result()
