"""Seeded damage to bytes, to text, and to the fields of messages."""

import re

NUMBERS = [0, 1, 2, 3, 7, 9, 20, 21, 101, 255, -1, -2, 2**20, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
WORDS = ["", "^", ":", "a:b:c", "x:99", "x:²", "_", "__class__", "9" * 30, "²", "\0", "\x1b[2J"]
_PATTERNS = [b"\0" * 4, b"\xff" * 4, b"\xff\xff\xff\x7f", b"\xff" * 8, b"\xff" * 9 + b"\1", b"\x80"]


def mutated_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, length = rng.randrange(len(data) + 1), rng.randint(1, 16)
        match rng.randrange(8):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + length]
            case 2:
                data[at:at] = data[rng.randrange(len(data) + 1) :][:length]
            case 3:
                pattern = rng.choice(_PATTERNS)
                data[at : at + len(pattern)] = pattern
            case 4:
                data[at : at + 1] = rng.randbytes(1)
            case _ if at < len(data):
                data[at] ^= 1 << rng.randrange(8)
    return bytes(data)


def mutated_text(rng, text):
    """Damage that mostly leaves a text message's syntax whole."""
    if rng.random() < 0.3:
        return mutated_bytes(rng, text.encode())
    pattern = rng.choice([r'"[^"\n]*"', r"-?\b\d+\b", r"DT_\w+", r"(?m)^.*: .*$"])
    found = list(re.finditer(pattern, text))
    old, others = rng.choice(found), [rng.choice(found)[0], str(rng.choice(NUMBERS)), "", '"\\777"']
    return (text[: old.start()] + rng.choice(others) + text[old.end() :]).encode()


def _is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _parts(message):
    yield message
    for field, value in message.ListFields():
        if _is_map(field):
            children = [value[key] for key in sorted(value)]
        else:
            children = value if hasattr(value, "extend") else [value]
        for child in children:
            if hasattr(child, "ListFields"):
                yield from _parts(child)


def _scalar(rng, field, peers):
    """A value for a field: an extreme one, or one that the same field has elsewhere."""
    seen = getattr(rng.choice(peers), field.name)
    seen = sorted(seen) if hasattr(seen, "extend") or hasattr(seen, "keys") else [seen]
    if seen and rng.random() < 0.5:
        value = rng.choice(seen)
        return value + "\x1b[2J" if isinstance(value, str) and rng.random() < 0.2 else value
    if field.type == field.TYPE_BYTES:
        return mutated_bytes(rng, rng.choice(seen or [b""]))
    if field.type == field.TYPE_STRING or _is_map(field):
        return rng.choice(WORDS)
    return rng.random() < 0.5 if field.type == field.TYPE_BOOL else rng.choice(NUMBERS)


def _mutate_field(rng, part, field, peers):
    value, other = getattr(part, field.name), getattr(rng.choice(peers), field.name)
    if rng.random() < 0.15:
        part.ClearField(field.name)
    elif _is_map(field):
        keys = sorted(value)
        removed = value.pop(rng.choice(keys)) if keys else None
        if hasattr(removed, "CopyFrom") and rng.random() < 0.5:
            value[_scalar(rng, field, peers)].CopyFrom(removed)
        elif isinstance(removed, str):
            value[rng.choice(keys)] = rng.choice(WORDS)
    elif hasattr(value, "extend"):
        at = rng.randrange(len(value) + 1)
        new = rng.choice([*other, type(other[0])()]) if field.message_type and other else None
        new = new if field.message_type else _scalar(rng, field, peers)
        if new is not None and rng.random() < 0.7:
            value.insert(at, new)
            at = at + 1 if rng.random() < 0.5 else len(value)
        del value[at : at + 1]
    elif field.message_type:
        value.ParseFromString(other.SerializeToString())
        value.SetInParent()
    else:
        setattr(part, field.name, _scalar(rng, field, peers))


def mutated_message(rng, original):
    """A copy with a few fields changed. Each kind of message is hit as often as any other."""
    message = type(original).FromString(original.SerializeToString())
    kinds = {}
    for part in _parts(message):
        kinds.setdefault(part.DESCRIPTOR.name, []).append(part)
    for _ in range(rng.choice([1, 1, 2, 3])):
        peers = rng.choice(list(kinds.values()))
        part = rng.choice(peers)
        fields = [field for field, _ in part.ListFields() if rng.random() < 0.9]
        fields = fields or list(part.DESCRIPTOR.fields)
        try:
            _mutate_field(rng, part, rng.choice(fields), peers)
        except (ValueError, TypeError, IndexError):
            continue  # The field cannot hold that value, or the message has no fields.
    return message


def damaged(rng, message):
    """The bytes of a message, damaged in its fields or in its encoding."""
    if rng.random() < 0.2:
        return mutated_bytes(rng, message.SerializeToString(deterministic=True))
    return mutated_message(rng, message).SerializeToString(deterministic=True)
