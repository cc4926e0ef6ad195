"""Writes small .litertlm bundles, field by field."""

import struct
from dataclasses import dataclass, field

import flatbuffers

MODEL, TOKENIZER, WEIGHTS = 3, 4, 7


@dataclass
class Section:
    content: bytes
    items: dict = field(default_factory=dict)
    """Each value is a string or an int."""
    kind: int = MODEL
    span: tuple | None = None
    """The offsets that the header states, if they are not to be the true ones."""


def _table(builder, *fields):
    """Each field is the name of its type in the builder's methods, and its value."""
    builder.StartObject(len(fields))
    for slot, (kind, value) in enumerate(fields):
        getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
    return "UOffsetTRelative", builder.EndObject()


def _list(builder, tables):
    builder.StartVector(4, len(tables), 4)
    for _, offset in reversed(tables):
        builder.PrependUOffsetTRelative(offset)
    return "UOffsetTRelative", builder.EndVector()


def _item(builder, key, value):
    is_text = isinstance(value, str)
    held = _table(builder, ("UOffsetTRelative", builder.CreateString(value)) if is_text else ("Int32", value))
    return _table(builder, ("UOffsetTRelative", builder.CreateString(key)), ("Uint8", 9 if is_text else 6), held)


def bundle(*sections, version=1, header_room=1024):
    """Sections lie on multiples of 64 bytes, not of the format's 16 KiB, which keeps the fuzzer's seeds small."""
    builder, tables, body = flatbuffers.Builder(), [], b""
    for section in sections:
        body += bytes(-len(body) % 64)
        begin, end = section.span or (header_room + len(body), header_room + len(body) + len(section.content))
        body += section.content
        items = _list(builder, [_item(builder, *item) for item in section.items.items()])
        tables.append(_table(builder, items, ("Uint64", begin), ("Uint64", end), ("Uint8", section.kind)))
    _, root = _table(builder, _table(builder, _list(builder, [])), _table(builder, _list(builder, tables)))
    builder.Finish(root)
    header = struct.pack("<8s4IQ", b"LITERTLM", version, 7, 0, 0, 32 + builder.Offset()) + builder.Output()
    assert len(header) <= header_room
    return header.ljust(header_room, b"\0") + body
