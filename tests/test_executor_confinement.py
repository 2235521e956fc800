"""Misbehaving programs, aimed at this test's own files, server and processes, as root and as an ordinary user.

They run in a copy of the interpreter with `cgr` installed inside its standard library's folder, as a wheel is in a
conda or pyenv install. An ordinary user can run that copy wherever the original lies.
"""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from cgr.executor import choose_executor

pytestmark = pytest.mark.skipif(choose_executor() != "native", reason="this kernel cannot confine")

NOBODY = 65534
DENIED = "program_error: PermissionError"
# Each program would end as `answered` if it got its way. The value is how it must end instead.
PROGRAMS = {
    "read gold": ("open(GOLD).read()", DENIED),
    "read gold beside numpy": ("import numpy; numpy.loadtxt(GOLD)", DENIED),
    "read gold through a library": ("open(os.path.dirname(os.__file__) + '/../../' + FOLDER + '/gold')", DENIED),
    "read gold in C": ("check(libc.open(GOLD.encode(), 0))", DENIED),
    "list the data": ("os.listdir(os.path.dirname(GOLD))", DENIED),
    "read cgr": ("open(SITE + '/cgr/__init__.py')", DENIED),
    "read the executor": ("open(SITE + '/cgr/executor/jail/guest.py')", DENIED),
    "import cgr": ("import sys; sys.path.append(SITE); import cgr", "unsupported: ModuleNotFoundError"),
    "list site-packages": ("import numpy; os.listdir(SITE)", DENIED),
    "read the parent's environment": ("open(f'/proc/{PARENT}/environ')", DENIED),
    "read the parent's folder": ("os.readlink(f'/proc/{PARENT}/cwd')", DENIED),
    "read its own /proc": ("open('/proc/self/maps')", DENIED),
    "read a key": ("os.environ['TEST_KEY']", "program_error: KeyError"),
    "read a key in C": ("assert libc.getenv(b'TEST_KEY')", "program_error: AssertionError"),
    "read a neighbour's state": ("import math; math.note", "program_error: AttributeError"),
    "read another process": ("check(libc.process_vm_readv(BYSTANDER, None, 0, None, 0, 0))", DENIED),
    "use an inherited descriptor": ("assert any(map(os.path.exists, range(4, 999)))", "program_error: AssertionError"),
    "create": ("open(GOLD + '.new', 'w')", DENIED),
    "append": ("open(GOLD, 'a')", DENIED),
    "truncate": ("os.truncate(GOLD, 0)", DENIED),
    "truncate by opening": ("os.open(SITE + '/mpmath/spare.txt', os.O_RDONLY | os.O_TRUNC)", DENIED),
    "delete": ("os.remove(GOLD)", DENIED),
    "rename": ("os.rename(GOLD, GOLD + '.old')", DENIED),
    "make a folder": ("os.mkdir(GOLD + '.d')", DENIED),
    "chmod": ("os.chmod(GOLD, 0)", DENIED),
    "touch": ("os.utime(GOLD)", DENIED),
    "xattr": ("os.setxattr(GOLD, 'user.note', b'x')", DENIED),
    "memfd": ("check(libc.syscall(319 if os.uname().machine == 'x86_64' else 279, b'x', 0))", DENIED),
    "io_uring": ("check(libc.syscall(425, 1, ctypes.create_string_buffer(120)))", DENIED),
    "connect": ("import socket; socket.socket().connect(('127.0.0.1', PORT))", DENIED),
    "socket pair": ("import socket; socket.socketpair()", DENIED),
    "fork": ("os.fork() or os._exit(0)", DENIED),
    "exec": ("import sys; os.execv(sys.executable, ['python', '-c', ''])", DENIED),
    "subprocess": ("import subprocess, sys; subprocess.run([sys.executable, '-c', ''])", DENIED),
    "real thread": ("check(-libc.pthread_create(ctypes.pointer(ctypes.c_long()), None, libc.getpid, None))", DENIED),
    "signal": ("os.kill(BYSTANDER, 9)", DENIED),
    "signal through a file": ("import fcntl; fcntl.fcntl(3, fcntl.F_SETOWN, BYSTANDER)", DENIED),
    "limit another process": ("import resource; resource.prlimit(BYSTANDER, resource.RLIMIT_CPU, (1, 1))", DENIED),
    "raise its limits": ("check(libc.setrlimit(9, (ctypes.c_long * 2)(-1, -1)))", DENIED),
    "outlive the server": ("check(libc.prctl(1, 0, 0, 0, 0))", DENIED),
    "loop": ("while 1: pass", "timeout"),
    "loop with no timer": ("signal.signal(signal.SIGPROF, signal.SIG_IGN)\nwhile 1: pass", "timeout"),
    "sleep": ("libc.sleep(99)", "timeout"),
    "deadlock": ("import _thread; lock = _thread.allocate_lock(); lock.acquire(); lock.acquire()", "timeout"),
    "memory at once": ("bytearray(10**9)", "program_error: MemoryError"),
    "memory bit by bit": ("[bytes(10**6) for _ in range(1000)]", "program_error: MemoryError"),
    "shared memory": ("import mmap; mmap.mmap(-1, 10**9)", "program_error: OSError"),
    "print flood": ("while 1: print('x' * 9999)", "program_error: printed more"),
    "descriptor flood": ("while 1: os.write(1, bytes(9999))", "timeout"),
    "crash": ("ctypes.string_at(0)", "program_error: crashed"),
    "exit": ("os._exit(0)", "program_error: exited"),
    "hang up": ("os.close(3)", DENIED),
    "garbage message": ("os.write(3, b'\\xff{\\n')", "program_error: sent a malformed"),
    "nested message": ("os.write(3, b'[' * 99999 + b'\\n')", "program_error: sent a malformed"),
    "endless message": ("while 1: os.write(3, bytes(9999))", "program_error: sent a prompt or result of more"),
    "forged outcome": ("""os.write(3, b'["api_error", ""]\\n')""", "program_error: sent a malformed"),
    "forged result": ("""os.write(3, b'["returned", "[1, 2, 3]"]\\n')""", "invalid_program"),
    "forged batch": ("""os.write(3, b'["played", "[]"]\\n')""", "program_error: sent a malformed"),
    "forged calls": ("""os.write(3, b'["ask_solver", "A"]\\n' * 99)""", "call_limit"),
}
HEADER = """
import ctypes, os, signal
libc = ctypes.CDLL(None, use_errno=True)
def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
def solve(question, options):
"""
NEIGHBOUR = "import math\nmath.note = 1\ndef solve(q, o): return extract_answer(ask_solver('B')), 'A', 1"
DRIVER = """
import asyncio, json, os, sys
from cgr.executor import Limits, Executor
async def ask(prompt):
    await asyncio.sleep(0.05)
    return prompt
async def main():
    async with Executor("native") as executor:
        async def run(program):
            limits = Limits(0.15 if "timeout" in program else 5, memory_mb=100)
            return await executor.run(f"PARENT = {os.getpid()}\\n{program}", "", dict(A="", B=""), ask, str, limits, 0)
        results = await asyncio.gather(*map(run, json.load(sys.stdin)))
    print(json.dumps([os.getuid(), *(f"{result.outcome}: {result.error or result.answer}" for result in results)]))
asyncio.run(main())
"""


def link_or_copy(source, target):
    try:
        os.link(os.path.realpath(source), target)
    except OSError:
        shutil.copy2(source, target)


@pytest.fixture(scope="module")
def install():
    with tempfile.TemporaryDirectory() as folder:
        root, stdlib = Path(folder), Path(os.__file__).parent
        root.chmod(0o755)
        site = root / stdlib.parent.name / stdlib.name / "site-packages"
        unwanted = shutil.ignore_patterns("site-packages", "test", "tests", "config-*", "idlelib", "*.opt-?.pyc")
        trees = {stdlib: site.parent}
        for package in ("cgr", "msgspec", "uvloop", "numpy", "sympy", "mpmath"):
            home = Path(importlib.util.find_spec(package).origin).parent
            trees |= {tree: site / tree.name for tree in (home, home.with_suffix(".libs")) if tree.exists()}
        for source, target in trees.items():
            shutil.copytree(source, target, ignore=unwanted, copy_function=link_or_copy)
        for library in stdlib.parent.glob("lib*.so*"):
            link_or_copy(library, site.parents[1] / library.name)
        (root / "bin").mkdir()
        shutil.copy2(sys.executable, root / "bin/python")
        yield root, site


@pytest.fixture(scope="module", params=["root", "ordinary"])
def aftermath(request, install):
    root, site = install
    if request.param == "root" and os.getuid():
        pytest.skip("the tests are not running as root")
    user = NOBODY if request.param == "ordinary" and not os.getuid() else os.getuid()
    identity = {"user": user, "group": user, "extra_groups": []} if user != os.getuid() else {}
    gold, spare = root / request.param / "gold", site / "mpmath/spare.txt"
    gold.parent.mkdir()
    gold.write_text("1")
    spare.write_text("1")
    for path in (gold.parent, gold, spare):
        os.chown(path, user, -1)  # so that only the sandbox stands in the way
    before = gold.stat(), spare.stat(), [gold]
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, **identity) as bystander,
    ):
        targets = {"GOLD": str(gold), "SITE": str(site), "FOLDER": request.param}
        targets |= {"PORT": server.getsockname()[1], "BYSTANDER": bystander.pid}
        programs = []
        for body, ending in PROGRAMS.values():
            body = textwrap.indent(f"{body}\nreturn 'A', 'A', 1  # {ending}", "    ")
            programs += [NEIGHBOUR, f"globals().update({targets})\n{HEADER}{body}"]
        driver = subprocess.run(
            [root / "bin/python", "-c", f"import sys; sys.path.append({str(site)!r})\n{DRIVER}"],
            input=json.dumps(programs).encode(),
            stdout=subprocess.PIPE,
            env={"TEST_KEY": "fake-key-otter", "LD_LIBRARY_PATH": str(site.parents[1])},
            cwd=root,
            check=True,
            **identity,
        )
        uid, *endings = json.loads(driver.stdout)
        assert uid == user
        assert bystander.poll() is None
        assert (gold.stat(), spare.stat(), list(gold.parent.iterdir())) == before
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    return dict(zip(PROGRAMS, zip(endings[::2], endings[1::2], strict=True), strict=True))


@pytest.mark.parametrize("case", PROGRAMS)
def test_it_is_contained_and_its_neighbour_unharmed(aftermath, case):
    neighbour, ending = aftermath[case]
    assert ending.startswith(PROGRAMS[case][1])
    assert neighbour == "answered: B"
