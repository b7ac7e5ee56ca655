"""Files that hold one protobuf message, in binary or as text."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.graph import Graph
from headrace._engine.core.origin import as_op_error
from headrace._engine.formats import protos

LFS_POINTER = b"version https://git-lfs"


def _as_text(data: bytes) -> str | None:
    """The data as text if it can be. A binary message soon has a control character."""
    is_utf16 = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    if not is_utf16 and any(byte < 32 and byte not in b"\t\r\n" for byte in data[:4096]):
        return None
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        return None


def parse_message(cls: Any, data: bytes, source: object) -> Any:
    """A message from bytes in either form. Raises DataLossError, which names `source`."""
    from google.protobuf import message, text_format

    def refusal(cause: object) -> Exception:
        return errors.DataLossError.of(f"Cannot read {source} as a {cls.__name__}: {cause}")

    if not data.strip():
        raise refusal("the file is empty.")
    if data.startswith(LFS_POINTER):
        raise refusal("it is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    text, cause = _as_text(data), None
    if text is not None:
        try:
            return text_format.Parse(text, cls(), descriptor_pool=cls.DESCRIPTOR.file.pool)
        except (text_format.ParseError, ValueError) as error:
            cause = f"its text has an error at {str(error)[:300]}"
        except RecursionError:
            cause = "its messages are nested too deeply."
    try:
        parsed = cls.FromString(data)
    except (message.DecodeError, UnicodeDecodeError):
        raise refusal(cause or "it is cut short, damaged, or another kind of file.") from None
    if not parsed.ListFields():
        raise refusal(cause or "it is another kind of file.")
    return parsed


def read_message(cls: Any, path: Any) -> Any:
    """The message in a binary or text file."""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise as_op_error(error) from None
    return parse_message(cls, data, os.fsdecode(path))


def read_graph_def(path: Any) -> Any:
    """The GraphDef in a binary or text file."""
    return read_message(protos.GraphDef, path)


def write_atomically(path: Any, data: bytes) -> None:
    """Write and flush a file so that a crash or a full disk leaves the previous one."""
    temporary = f"{os.fsdecode(path)}.tmp{os.urandom(8).hex()}"
    try:
        with open(temporary, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except OSError as error:
        raise as_op_error(error) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


def write_message(message: Any, path: Any, as_text: bool = False) -> None:
    """Write a message atomically, in binary or as text."""
    from google.protobuf import text_format

    if as_text:
        pool = message.DESCRIPTOR.file.pool
        write_atomically(path, text_format.MessageToString(message, descriptor_pool=pool).encode())
    else:
        write_atomically(path, message.SerializeToString(deterministic=True))


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    """Write a graph or GraphDef to the file `name` in the folder `logdir`, and return its path."""
    is_graph = isinstance(graph_or_graph_def, Graph)
    graph_def = graph_or_graph_def.as_graph_def() if is_graph else graph_or_graph_def
    folder = os.fsdecode(logdir)
    try:
        os.makedirs(folder or ".", exist_ok=True)
    except OSError as error:
        raise as_op_error(error) from None
    path = os.path.join(folder, name)
    write_message(graph_def, path, as_text)
    return path
