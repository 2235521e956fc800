"""Append-only JSON Lines: a file per writer, a checksum per line, merged on reading."""

import asyncio
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Self, TypeVar
from zlib import crc32

import msgspec

from cgr.common.errors import CgrError
from cgr.study import version1
from cgr.study.records import Call

T = TypeVar("T")
_HEAD = len(b'{"crc":"00000000",')
_KEY_START = _HEAD + len(b'"key":"')
_FILE_SPAN = 2**48  # more bytes than any file has
decode_call = msgspec.json.Decoder(Call).decode


def encode(record: msgspec.Struct) -> bytes:
    """One line. The checksum catches damage that leaves valid JSON, such as a changed letter."""
    rest = msgspec.json.encode(record)[1:]
    return b'{"crc":"%08x",%b\n' % (crc32(rest), rest)


def sound_lines(path: Path, offset: int = 0) -> Iterator[tuple[int, bytes]]:
    """Each line from `offset` on that passes its checksum, with its own offset."""
    damaged = []
    with path.open("rb") as file:
        file.seek(offset)
        for number, line in enumerate(file, 1):
            if line[: _HEAD - 2] == b'{"crc":"%08x' % crc32(line[_HEAD:].rstrip()):
                yield offset, line
            elif line.endswith(b"\n") and line.strip():  # with no line end it was torn by a kill, and never used
                damaged.append(number)
            offset += len(line)
    if damaged:
        warnings.warn(
            f"{path}: {len(damaged)} damaged record(s) skipped, the first on line {damaged[0]}. "
            "Run the same command again to replace any result that is missing.",
            stacklevel=2,
        )


def read(folder: Path, kind: type[T]) -> Iterator[T]:
    decode = msgspec.json.Decoder(kind).decode
    for path in sorted(folder.rglob("*.jsonl")):
        for _, line in sound_lines(path):
            yield decode(line)


def new_file(folder: Path) -> Path:
    """A name that no other process picks, and that sorts after earlier files."""
    return folder / f"{time.time_ns()}-{os.urandom(4).hex()}.jsonl"


class Log:
    """This process's own file in a folder, made at the first record. It needs no lock, on any disk."""

    def __init__(self, folder: Path, on_close: Callable[[Path], None]) -> None:
        self.path, self.size = new_file(folder), 0
        self._on_close = on_close
        self._descriptor: int | None = None
        self._waiting: list[asyncio.Future[None]] = []
        self._syncing: asyncio.Task[None] | None = None
        self._failure: OSError | None = None

    def append(self, records: Iterable[msgspec.Struct]) -> None:
        data = b"".join(map(encode, records))
        try:
            while data and not self._failure:  # after a torn line, nothing more may follow
                written = os.write(self._open(), data)
                self.size += written
                data = data[written:]
        except OSError as error:
            self._failure = error
        self._check()

    def _open(self) -> int:
        if self._descriptor is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("xb", buffering=0)
            self._descriptor = self._file.fileno()
        return self._descriptor

    async def sync(self) -> None:
        """Wait until all that was appended is on the disk. Callers that arrive together share one fsync."""
        done = asyncio.get_running_loop().create_future()
        self._waiting.append(done)
        self._syncing = self._syncing or asyncio.create_task(self._sync())
        await done
        self._check()

    async def _sync(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                await asyncio.get_running_loop().run_in_executor(None, os.fsync, self._open())
            except OSError as error:
                self._failure = error
            for done in batch:
                if not done.cancelled():
                    done.set_result(None)
        self._syncing = None

    def _check(self) -> None:
        if self._failure:
            raise CgrError(
                f"Cannot write {self.path}: {self._failure.strerror}. All that was written before is safe. "
                "Free some disk space and run the same command again."
            )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._descriptor is None:
            return
        try:
            if not self._failure:
                await self.sync()
                self._on_close(self.path)
        finally:
            self._file.close()


class Journal:
    """The calls under some folders, by key. Only their places stay in memory, and the first of a key counts.

    Each folder comes with the fingerprint of the model that answered its calls of format 1, if it has any.
    """

    def __init__(self, folders: list[tuple[Path, str | None]]) -> None:
        self._folders = folders
        self._files: list[Path] = []

    @cached_property
    def _places(self) -> dict[bytes, int]:
        """A place is the file's number and the offset in one integer, which takes far less memory than two."""
        places: dict[bytes, int] = {}
        for folder, version_1_model in self._folders:
            old_calls = []
            for path in sorted(folder.glob("*.jsonl")):
                start = self._start_of(path)
                for offset, line in sound_lines(path):
                    key = line[_KEY_START : line.index(b'"', _KEY_START)]
                    places.setdefault(key, start + offset)
                    if version_1_model and len(key) == version1.KEY_LENGTH:
                        old_calls.append(decode_call(line))
            for new_key, old_key in version1.new_keys(old_calls, version_1_model or ""):
                places.setdefault(new_key.encode(), places[old_key.encode()])
        return places

    def _start_of(self, path: Path) -> int:
        if not self._files or self._files[-1] is not path:
            self._files.append(path)
        return (len(self._files) - 1) * _FILE_SPAN

    def __bool__(self) -> bool:
        return bool(self._places)

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._places

    def get(self, key: str) -> Call | None:
        return self.get_all([key])[0]

    def get_all(self, keys: list[str]) -> list[Call | None]:
        """None for each call that is not there. Opening a file costs more than reading a call, so that is done once."""
        calls: list[Call | None] = []
        places = [self._places.get(key.encode()) for key in keys]
        for number, neighbours in groupby(places, lambda place: None if place is None else place // _FILE_SPAN):
            if number is None:
                calls += [None for _ in neighbours]
                continue
            with self._files[number].open("rb") as file:
                for place in neighbours:
                    assert place is not None
                    file.seek(place % _FILE_SPAN)
                    calls.append(decode_call(file.readline()))
        return calls

    async def add(self, call: Call, log: Log) -> None:
        """Write a call down. It can be found once it is on the disk."""
        places = self._places
        place = self._start_of(log.path) + log.size
        log.append([call])
        await log.sync()
        places[call.key.encode()] = place
