"""Send messages to Coppice's pools, and carry the pools whose work is a Python function.

    import coppice
    print(coppice.call("thumbs", "photo.png"))

The daemon has a copy of this file inside it, which it runs for `function = FILE.py:NAME`.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import importlib
import json
import os
import select
import socket as sockets
import stat
import struct
import sys
import threading
import time
import types
from typing import Any, AnyStr, Callable, Iterable, Iterator, Literal, Sized, overload

__all__ = ["Client", "Error", "call", "cast", "map"]

# ---- Frames, as docs/messages.md describes them ----

_HEAD = struct.Struct("<IBBQBHH")  # size, version, type, id, fault, name size, key size
_UNCOUNTED = 6  # bytes of the head that its size leaves out
_COUNTED = _HEAD.size - _UNCOUNTED
_VERSION = 1
_CALL, _CAST, _REPLY, _FAILURE, _DONE, _DELIVERY, _READY = 16, 17, 23, 24, 25, 29, 32
_DELIVERIES, _REPLIES, _TAKES_BATCHES = 35, 36, 1
_FAULTS = (
    "unknown_name no_protocol stopped crashed timeout protocol refused invalid busy storage"
).split()
_MAX_NAME, _MAX_KEY, _MAX_BODY = 1024, 65535, 16 << 20
_CHUNK = 64 << 10
_ANY_BYTES = "surrogateescape"  # as for file names: what is not UTF-8 comes back unchanged


def _frame(kind: int, number: int, body: bytes = b"", name: bytes = b"", key: bytes = b"") -> bytes:
    size = _COUNTED + len(name) + len(key) + len(body)
    return _HEAD.pack(size, _VERSION, kind, number, 0, len(name), len(key)) + name + key + body


class _Frames:
    """Cuts a stream into frames."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._missing = 0

    def feed(self, data: bytes) -> list[tuple[int, int, int, bytes]]:
        """The type, id, fault and body of each frame that is now whole."""
        if self._pieces:
            self._pieces.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return []
            data = b"".join(self._pieces)
            self._pieces.clear()
        frames = []
        unpack, head, at, length = _HEAD.unpack_from, _HEAD.size, 0, len(data)
        end = 0
        while at + head <= length:
            size, version, kind, number, fault, name, key = unpack(data, at)
            if version != _VERSION:
                raise Error("connection", "Coppice speaks another version of the protocol")
            end = at + _UNCOUNTED + size
            if end > length:
                break
            frames.append((kind, number, fault, data[at + head + name + key : end]))
            at = end
        if at < length:
            self._pieces.append(data[at:])
            self._missing = end - length
        return frames


def _encode(text: str | bytes) -> bytes:
    if isinstance(text, str):
        return text.encode("utf-8", _ANY_BYTES)
    if isinstance(text, bytes):
        return text
    raise TypeError(f"expected str or bytes, not {type(text).__name__}; try json.dumps()")


# ---- Finding a tree, as coppicectl does ----


def _runtime_directories() -> Iterator[str]:
    user, chosen = os.geteuid(), os.environ.get("COPPICE_RUNTIME_DIR")
    candidates = [chosen or "/run/coppice"]
    for place in () if chosen else ("/tmp", "/dev/shm"):
        plain = f"{place}/coppice-{user}"
        candidates += [*sorted(glob.glob(f"{plain}.??????")), plain]
    for path in candidates:
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            is_private = status.st_uid == user and not status.st_mode & 0o022
            if stat.S_ISDIR(status.st_mode) and is_private:
                yield path


def _hash(data: bytes) -> int:
    """The same as hash_bytes() in supervisor/base/hash.h."""
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def _sockets_of(config: str) -> Iterator[str]:
    real = os.path.realpath(config)
    for directory in _runtime_directories():
        yield f"{directory}/{_hash(os.fsencode(real)):016x}.sock"
        for alias in glob.glob(f"{glob.escape(directory)}/*.file"):
            if os.path.realpath(alias) == real:
                yield os.path.splitext(alias)[0] + ".sock"


def _dial(path: str) -> sockets.socket:
    with contextlib.ExitStack() as always, contextlib.ExitStack() as on_failure:
        # By way of a descriptor, a path of any length fits in an address.
        if len(os.fsencode(path)) > 107:
            file = os.open(path, os.O_PATH)
            always.callback(os.close, file)
            path = f"/proc/self/fd/{file}"
        connection = on_failure.enter_context(sockets.socket(sockets.AF_UNIX))
        # It waits only if the daemon is frozen, and then for at most 10 s.
        connection.setsockopt(sockets.SOL_SOCKET, sockets.SO_SNDTIMEO, struct.pack("ll", 10, 0))
        connection.connect(path)
        peer = connection.getsockopt(sockets.SOL_SOCKET, sockets.SO_PEERCRED, 12)
        if os.geteuid() != 0 and struct.unpack("iII", peer)[1] not in (0, os.geteuid()):
            raise PermissionError("another user listens there")
        connection.setblocking(False)
        on_failure.pop_all()
    return connection


def _connect(socket: str | None, config: str | None) -> sockets.socket:
    if not socket and not config:
        socket = os.environ.get("COPPICE_SOCKET")
        config = "coppice.ini" if os.path.exists("coppice.ini") else "/etc/coppice/coppice.ini"
    for path in _sockets_of(config) if config and not socket else [str(socket)]:
        try:
            return _dial(path)
        except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
            continue
        except OSError as error:
            raise Error("connection", f"cannot connect to {path}: {error}") from None
    where = f"at {socket}" if socket else f"for {config}; name a tree with Client(config=...)"
    raise Error("connection", f"no coppice is running {where}")


# ---- Applications ----


class Error(Exception):
    """A message failed. `fault` is one of docs/messages.md, or "connection" or "deadline"."""

    def __init__(self, fault: str, reason: str) -> None:
        super().__init__(fault, reason)
        self.fault = fault
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


class _Connection:
    """Requests on their way out, and the answers that have come."""

    def __init__(self, socket: sockets.socket) -> None:
        self.socket = socket
        self.pid = os.getpid()
        self.unsent = bytearray()
        self.answers: dict[int, bytes | Error] = {}
        self._frames = _Frames()
        self._poller = select.poll()

    def __del__(self) -> None:
        self.socket.close()

    def is_ready(self, events: int, timeout: float | None) -> bool:
        self._poller.register(self.socket, events)
        return bool(self._poller.poll(None if timeout is None else max(timeout, 0) * 1000))

    def queue(self, kind: int, number: int, name: bytes, key: bytes, body: bytes) -> None:
        if len(name) > _MAX_NAME or len(key) > _MAX_KEY or len(body) > _MAX_BODY:
            limits = "a message may have 16MB, a key 65535 bytes, and a name 1024"
            self.answers[number] = Error("invalid", f"it is too large: {limits}")
        else:
            self.unsent += _frame(kind, number, body, name, key)

    def send(self) -> None:
        try:
            del self.unsent[: self.socket.send(self.unsent, sockets.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()  # what is left to read says more

    def receive(self) -> None:
        try:
            data = self.socket.recv(_CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            raise Error("connection", "Coppice hung up before it answered")
        for kind, number, fault, body in self._frames.feed(data):
            if kind in (_REPLY, _DONE):
                self.answers[number] = body
            elif kind == _FAILURE:
                name = _FAULTS[fault - 1] if 0 < fault <= len(_FAULTS) else f"fault {fault}"
                error = self.answers[number] = Error(name, body.decode(errors="replace"))
                if number == 0:
                    raise error

    def wait_for(self, number: int, timeout: float | None) -> bytes | Error:
        deadline = None if timeout is None else time.monotonic() + timeout
        while number not in self.answers:
            if self.unsent:
                self.send()
            left = None if deadline is None else deadline - time.monotonic()
            if not self.is_ready(select.POLLIN | (select.POLLOUT if self.unsent else 0), left):
                raise Error("deadline", f"no answer within {timeout} s")
            self.receive()
        return self.answers.pop(number)


class Client:
    """Talks to one tree: by default that of $COPPICE_SOCKET, ./coppice.ini or /etc/coppice.

    Threads may share one, and so may forked processes. It connects again after Coppice restarts.
    """

    _IDLE_KEPT = 8

    def __init__(
        self,
        *,
        config: str | os.PathLike[str] | None = None,
        socket: str | os.PathLike[str] | None = None,
    ) -> None:
        self._config = os.fspath(config) if config else None
        self._socket = os.fspath(socket) if socket else None
        self._idle: list[_Connection] = []

    def call(
        self, name: str, message: AnyStr, *, key: str | bytes = "", timeout: float | None = None
    ) -> AnyStr:
        """The reply: text for text, and bytes for bytes. Raises Error if the message fails."""
        reply = self._ask(_CALL, name, key, message, timeout)
        return reply.decode("utf-8", _ANY_BYTES) if isinstance(message, str) else reply

    def cast(
        self,
        name: str,
        message: str | bytes,
        *,
        key: str | bytes = "",
        timeout: float | None = None,
    ) -> None:
        """Returns once Coppice has accepted the message, and does not wait for its reply."""
        self._ask(_CAST, name, key, message, timeout)

    @overload
    def map(
        self,
        name: str,
        messages: Iterable[AnyStr],
        *,
        key: str | bytes = ...,
        timeout: float | None = ...,
        in_flight: int = ...,
        return_errors: Literal[False] = ...,
    ) -> Iterator[AnyStr]: ...

    @overload
    def map(
        self,
        name: str,
        messages: Iterable[AnyStr],
        *,
        key: str | bytes = ...,
        timeout: float | None = ...,
        in_flight: int = ...,
        return_errors: bool,
    ) -> Iterator[AnyStr | Error]: ...

    def map(
        self,
        name: str,
        messages: Iterable[AnyStr],
        *,
        key: str | bytes = "",
        timeout: float | None = None,
        in_flight: int = 1024,
        return_errors: bool = False,
    ) -> Iterator[Any]:
        """Yields the replies in order, and takes at most `in_flight` messages ahead of them.

        A failure is raised in its turn, which withdraws the messages that have not begun. With
        `return_errors` it is yielded instead. `timeout` is for each reply.
        """
        if isinstance(messages, (str, bytes)) or in_flight < 1:
            raise ValueError("map takes a collection of messages, and an in_flight of 1 or more")
        target, key = _encode(name), _encode(key)
        may_dawdle = not isinstance(messages, Sized)  # then no message waits for the next one
        source = iter(messages)
        are_text: dict[int, bool] = {}  # of each open message
        taken = given = 0
        with self._connection() as connection:
            while True:
                while taken - given < in_flight and len(connection.unsent) < _CHUNK:
                    try:
                        message = next(source)
                    except StopIteration:
                        break
                    taken += 1
                    are_text[taken] = isinstance(message, str)
                    connection.queue(_CALL, taken, target, key, _encode(message))
                    if may_dawdle:
                        connection.send()
                        connection.receive()
                        if given + 1 in connection.answers:
                            break
                if given == taken:
                    return
                answer: bytes | Error | None = connection.wait_for(given + 1, timeout)
                while answer is not None:
                    given += 1
                    is_text = are_text.pop(given)
                    if not isinstance(answer, Error):
                        yield answer.decode("utf-8", _ANY_BYTES) if is_text else answer
                    elif return_errors:
                        yield answer
                    else:
                        raise answer
                    answer = connection.answers.pop(given + 1, None)

    def _ask(
        self, kind: int, name: str, key: str | bytes, message: str | bytes, timeout: float | None
    ) -> bytes:
        with self._connection() as connection:
            connection.queue(kind, 1, _encode(name), _encode(key), _encode(message))
            answer = connection.wait_for(1, timeout)
        if isinstance(answer, Error):
            raise answer
        return answer

    def _take_idle(self) -> _Connection | None:
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle.pop()
                if connection.pid == os.getpid() and not connection.is_ready(select.POLLIN, 0):
                    return connection
        return None

    @contextlib.contextmanager
    def _connection(self) -> Iterator[_Connection]:
        """One that is left with requests open is closed, which withdraws them."""
        connection = self._take_idle() or _Connection(_connect(self._socket, self._config))
        try:
            yield connection
        except BaseException:
            connection.socket.close()
            raise
        if len(self._idle) < self._IDLE_KEPT:
            self._idle.append(connection)


_default = Client()
call = _default.call
cast = _default.cast
map = _default.map

# ---- Workers ----

_MAX_TRACEBACK = 32 << 10  # characters
_PROMPTLY = 0.0005  # seconds: replies to jobs that are quicker than this are written together
_AT_LATEST = 0.005
_STRIDE = 64
_Function = Callable[[str], Any]
_as_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def _load(reference: str) -> _Function:
    """Runs the file as a module, as part of its package if it is in one."""
    path, _, name = reference.rpartition(":")
    path = os.path.abspath(path)
    root, stem = os.path.split(os.path.splitext(path)[0])
    parents: list[str] = []
    while os.path.exists(f"{root}/__init__.py") and root != "/":
        root, parent = os.path.split(root)
        parents.insert(0, parent)
    sys.argv = [path]
    sys.path.insert(0, root)
    package = ".".join(parents)
    if package:
        importlib.import_module(package)
    module_name = package if stem == "__init__" else ".".join([*parents, stem])
    found: Any = sys.modules.get(module_name)
    if getattr(found, "__file__", None) != path:
        found = types.ModuleType(module_name)
        found.__file__, found.__package__ = path, package
        sys.modules.setdefault(module_name, found)
        # From the source, since a cached .pyc can miss an edit made within the same second.
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
        exec(code, vars(found))
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        sys.exit(f"{path} has no function named {name}")
    function: _Function = found
    return function


def _reply(number: int, result: object) -> bytes:
    """Its frame, which is a failure if the result cannot be sent."""
    try:
        if isinstance(result, str):
            body = result.encode("utf-8", _ANY_BYTES)
        elif isinstance(result, (bytes, bytearray, memoryview)):
            body = bytes(result)
        else:
            body = _as_json(result).encode("utf-8", "backslashreplace")
        if len(body) > _MAX_BODY:
            raise ValueError("the reply is larger than 16MB")
    except Exception as error:
        return _failure(number, error)
    return _HEAD.pack(_COUNTED + len(body), _VERSION, _REPLY, number, 0, 0, 0) + body


def _log_traceback(error: BaseException) -> str:
    import traceback

    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    text = "".join(traceback.format_exception(type(error), error, trace))
    with contextlib.suppress(OSError):
        os.write(2, text.encode("utf-8", "backslashreplace"))
    return text


def _failure(number: int, error: BaseException) -> bytes:
    """What went wrong comes first, since a reason may be shown cut short."""
    if isinstance(error, (SystemExit, KeyboardInterrupt)):
        raise error
    reason = _log_traceback(error).rstrip()
    if reason.startswith("Traceback"):
        summary = type(error).__name__
        with contextlib.suppress(Exception):
            summary += ": " + str(error).splitlines()[0][:1000]
        reason = f"{summary}\n{reason[-_MAX_TRACEBACK:]}"
    return _frame(_FAILURE, number, reason[: 2 * _MAX_TRACEBACK].encode("utf-8", "replace"))


class _Outbox:
    """Gathers the replies to a batch. A thread sends those that a slow job would hold up."""

    def __init__(self, channel: sockets.socket) -> None:
        self.replies: list[Any] = []  # each one text, or a whole frame
        self.stride = 1  # jobs between looks at the clock
        self._number = 0  # of the first
        self._channel = channel
        self._lock = threading.Lock()
        self._is_gathering = threading.Event()
        threading.Thread(target=self._keep_flushing, name="coppice", daemon=True).start()

    @contextlib.contextmanager
    def gathering(self, first: int) -> Iterator[None]:
        self._number = first
        self._is_gathering.set()
        yield
        self._is_gathering.clear()
        self.flush()

    def next(self) -> int:
        """The id of the message whose reply comes next."""
        with self._lock:
            return self._number + len(self.replies)

    def flush(self) -> None:
        with self._lock:
            replies = self.replies[:]
            if replies:
                self._channel.sendall(self._as_lines(replies) or self._one_by_one(replies))
                self._number += len(replies)
                del self.replies[: len(replies)]

    def _as_lines(self, replies: list[Any]) -> bytes | None:
        try:
            body = "\n".join(replies).encode("utf-8", _ANY_BYTES)
        except (TypeError, UnicodeError):
            return None
        fits = len(body) <= _MAX_BODY and body.count(b"\n") == len(replies) - 1
        return _frame(_REPLIES, self._number, body) if fits else None

    def _one_by_one(self, replies: list[Any]) -> bytes:
        return b"".join(
            reply if type(reply) is bytes else _reply(number, reply)
            for number, reply in enumerate(replies, self._number)
        )

    def _keep_flushing(self) -> None:
        while self._is_gathering.wait():
            time.sleep(_AT_LATEST)
            self.flush()


def _awaited(result: Any) -> object:
    """An async function may be hidden behind a plain decorator."""
    is_awaitable = hasattr(type(result), "__await__")
    return _event_loop().run_until_complete(result) if is_awaitable else result


@functools.lru_cache(maxsize=None)
def _event_loop() -> Any:
    return importlib.import_module("asyncio").new_event_loop()


def _work_through(function: _Function, first: int, texts: list[str], outbox: _Outbox) -> None:
    put, clock = outbox.replies.append, time.monotonic
    began = flushed = clock()
    with outbox.gathering(first):
        for start in range(0, len(texts), outbox.stride):
            for text in texts[start : start + outbox.stride]:
                try:
                    result = function(text)
                    put(result if type(result) is str else _reply(outbox.next(), _awaited(result)))
                except BaseException as error:
                    put(_failure(outbox.next(), error))
            if clock() - flushed > _PROMPTLY:
                outbox.flush()
                flushed = clock()
    outbox.stride = _STRIDE if (clock() - began) / len(texts) < _PROMPTLY / _STRIDE else 1


def _serve(function: _Function, channel: sockets.socket) -> None:
    frames, outbox = _Frames(), None
    channel.sendall(_HEAD.pack(_COUNTED, _VERSION, _READY, 0, _TAKES_BATCHES, 0, 0))
    while data := channel.recv(_CHUNK):
        for kind, number, _, body in frames.feed(data):
            text = body.decode("utf-8", _ANY_BYTES)
            if kind == _DELIVERIES and "\n" in text:
                outbox = outbox or _Outbox(channel)
                _work_through(function, number, text.split("\n"), outbox)
            elif kind in (_DELIVERIES, _DELIVERY):
                try:
                    result = function(text)
                    frame = _reply(number, result if type(result) is str else _awaited(result))
                except BaseException as error:
                    frame = _failure(number, error)
                channel.sendall(frame)


def _serve_async(function: _Function, channel: sockets.socket) -> None:
    import asyncio

    async def answer(number: int, body: bytes, writer: asyncio.StreamWriter) -> None:
        try:
            frame = _reply(number, await function(body.decode("utf-8", _ANY_BYTES)))
        except BaseException as error:
            frame = _failure(number, error)
        writer.write(frame)

    async def serve() -> None:
        reader, writer = await asyncio.open_unix_connection(sock=channel)
        frames, tasks = _Frames(), set()
        while data := await reader.read(_CHUNK):
            for kind, number, _, body in frames.feed(data):
                if kind == _DELIVERY:
                    task = asyncio.ensure_future(answer(number, body, writer))
                    tasks.add(task)  # the loop's own reference is weak
                    task.add_done_callback(tasks.discard)

    channel.sendall(_frame(_READY, 0))
    asyncio.run(serve())


def _is_async(function: Any) -> bool:
    coroutine_flag = 0x80  # inspect.CO_COROUTINE, which is slow to import
    inner = getattr(function, "func", function)  # of a functools.partial
    code = getattr(inner, "__code__", None) or getattr(inner.__call__, "__code__", None)
    return isinstance(code, types.CodeType) and bool(code.co_flags & coroutine_flag)


def _carry(reference: str) -> None:
    channel = sockets.socket(fileno=int(os.environ.pop("COPPICE_CHANNEL_FD")))
    channel.set_inheritable(False)
    sys.modules.setdefault("coppice", sys.modules[__name__])
    try:
        function = _load(reference)
    except Exception as error:
        _log_traceback(error)
        sys.exit(1)
    (_serve_async if _is_async(function) else _serve)(function, channel)


if __name__ == "__main__":
    _carry(sys.argv[1])
