"""Gets the whole messages out of a storage file that its recorder never closed. The file is only read."""

import logging
import mmap
import shutil
import sqlite3
import struct
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from lz4.frame import LZ4FrameDecompressor

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

log = logging.getLogger(__name__)

_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # an opcode, and the length of what follows
_CHUNK_HEAD = struct.Struct("<28xI")  # times, size and checksum; then the length of the compression's name
# MCAP's opcodes
_HEADER = 1
_FOOTER = 2
_SCHEMA = 3
_CHANNEL = 4
_MESSAGE = 5
_CHUNK = 6
_DATA_END = 15
_SECTOR = 512


def readable(path: Path, scratch: Path) -> Path:
    """`path` itself, or else an unpacked or mended copy in the folder `scratch`."""
    if path.suffix == ".zstd":
        # What comes before a cut is unpacked, and then is a cut file like any other.
        with zstd.open(path) as packed, (scratch / path.stem).open("wb") as unpacked, suppress(EOFError):
            shutil.copyfileobj(packed, unpacked)
        path = scratch / path.stem
    mended = scratch / "mended" / path.name
    mended.parent.mkdir(exist_ok=True)
    if path.suffix == ".db3":
        return _with_journal_applied(path, mended)
    return _with_footer(path, mended)


def _with_journal_applied(path: Path, copy: Path) -> Path:
    """The newest messages of an unclosed database are in a journal beside it, which rosbags passes over."""
    journals = [Path(f"{path}-{kind}") for kind in ("wal", "journal")]
    journals = [journal for journal in journals if journal.exists() and journal.stat().st_size]
    if not journals:
        return path
    log.warning(f"{path} was never closed; it is read together with its journal")
    for file in (path, *journals):
        shutil.copyfile(file, copy.with_name(file.name))
    with closing(sqlite3.connect(copy)) as database:
        database.execute("PRAGMA journal_mode = DELETE")
    return copy


def _with_footer(path: Path, copy: Path) -> Path:
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if data[: len(_MAGIC)] != _MAGIC or data[-len(_MAGIC) :] == _MAGIC:
        return path
    messages = 0
    with copy.open("wb") as mended:
        mended.write(_MAGIC)
        for opcode, body in _whole_records(data[len(_MAGIC) : _written_size(data)]):
            mended.write(_RECORD.pack(opcode, len(body)))
            mended.write(body)
            messages += opcode == _MESSAGE
        mended.write(_RECORD.pack(_FOOTER, 20) + bytes(20) + _MAGIC)
    if not messages:
        raise EOFError("it is cut short before its first whole message")
    log.warning(f"{path.name} is cut short, as by a power loss; its {messages} whole messages are read")
    return copy


def _written_size(data: memoryview) -> int:
    """After a power loss, a file may end in sectors of zeros that were never written."""
    end = len(data)
    while True:
        start = (end - 1) // _SECTOR * _SECTOR
        if any(data[start:end]):
            return end
        end = start


def _whole_records(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The records that make up the messages, taken out of their chunks. The last chunk may be partial."""
    while len(data) >= _RECORD.size:
        opcode, length = _RECORD.unpack_from(data)
        body = data[_RECORD.size : _RECORD.size + length]
        data = data[_RECORD.size + length :]
        if opcode in (0, _DATA_END):
            return
        if opcode == _CHUNK and len(body) >= _CHUNK_HEAD.size:
            yield from _whole_records(_unpacked(body))
        elif opcode in (_HEADER, _SCHEMA, _CHANNEL, _MESSAGE) and len(body) == length:
            yield opcode, body


def _unpacked(chunk: memoryview) -> memoryview:
    name_end = _CHUNK_HEAD.size + _CHUNK_HEAD.unpack_from(chunk)[0]
    compression = chunk[_CHUNK_HEAD.size : name_end]
    records = chunk[name_end + 8 :]
    if compression == b"zstd":
        return memoryview(zstd.ZstdDecompressor().decompress(records))
    if compression == b"lz4":
        return memoryview(LZ4FrameDecompressor().decompress(records))
    return records
