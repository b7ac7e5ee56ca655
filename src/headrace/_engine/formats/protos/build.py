"""Compiles the .proto files of this folder, so that installing needs no protoc.

After changing one, run `python -m headrace._engine.formats.protos.build`. The reader knows the
part of proto3 that these files use: messages, enums, oneofs, maps and optional fields.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

FOLDER = Path(__file__).parent
_TOKEN = re.compile(r"//[^\n]*|([-\w./]+|[{}])")  # Other punctuation carries no meaning here.
_SCALARS = {name[5:].lower(): number for name, number in FieldDescriptorProto.Type.items()}


def _set_type(field: Any, kind: str) -> None:
    if kind in _SCALARS:
        field.type = _SCALARS[kind]
    else:
        field.type_name = kind  # The pool resolves the name, and finds out whether it is an enum.


def _read_field(message: Any, first: str, tokens: Iterator[str]) -> Any:
    field = message.field.add(label="LABEL_OPTIONAL")
    if first == "map":
        entry = message.nested_type.add(options={"map_entry": True})
        for number, name in enumerate(("key", "value"), 1):
            part = entry.field.add(name=name, number=number, label="LABEL_OPTIONAL")
            _set_type(part, next(tokens))
        field.name = next(tokens)
        words = (word.capitalize() for word in field.name.split("_"))
        field.type_name = entry.name = "".join(words) + "Entry"
    else:
        _set_type(field, next(tokens) if first in ("repeated", "optional") else first)
        field.name = next(tokens)
    if first in ("map", "repeated"):
        field.label = field.LABEL_REPEATED
    elif first == "optional":
        field.proto3_optional = True
    field.number = int(next(tokens))
    return field


def _block(tokens: Iterator[str]) -> Iterator[str]:
    """The first token of each statement between a pair of braces."""
    if next(tokens) != "{":
        raise ValueError("A name must be followed by an opening brace.")
    return iter(tokens.__next__, "}")


def _read_enum(enum: Any, tokens: Iterator[str]) -> None:
    for name in _block(tokens):
        enum.value.add(name=name, number=int(next(tokens)))


def _read_message(message: Any, tokens: Iterator[str]) -> None:
    for token in _block(tokens):
        if token == "message":
            _read_message(message.nested_type.add(name=next(tokens)), tokens)
        elif token == "enum":
            _read_enum(message.enum_type.add(name=next(tokens)), tokens)
        elif token == "oneof":
            message.oneof_decl.add(name=next(tokens))
            for first in _block(tokens):
                _read_field(message, first, tokens).oneof_index = len(message.oneof_decl) - 1
        else:
            _read_field(message, token, tokens)
    for field in message.field:
        if field.proto3_optional:  # Such a field is a oneof of its own.
            field.oneof_index = len(message.oneof_decl)
            message.oneof_decl.add(name=f"_{field.name}")


def compile_proto(path: Path) -> bytes:
    """The serialized FileDescriptorProto of a .proto file."""
    file = FileDescriptorProto(name=path.name)
    tokens = filter(None, _TOKEN.findall(path.read_text(encoding="utf-8")))
    for token in tokens:
        if token in ("syntax", "package"):
            setattr(file, token, next(tokens))
        elif token == "import":
            file.dependency.append(next(tokens))
        elif token == "message":
            _read_message(file.message_type.add(name=next(tokens)), tokens)
        elif token == "enum":
            _read_enum(file.enum_type.add(name=next(tokens)), tokens)
        else:
            raise ValueError(f"{path.name}: unexpected {token!r}.")
    return file.SerializeToString()


if __name__ == "__main__":
    for source in FOLDER.glob("*.proto"):
        (FOLDER / "compiled" / f"{source.stem}.pb").write_bytes(compile_proto(source))
