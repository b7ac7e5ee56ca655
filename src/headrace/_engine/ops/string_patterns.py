"""Regular expressions, in RE2's syntax and with its linear running time."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.ops._strings import characters, elementwise, encoded, mapped, scalar, shown

# A pattern that matches one character of some kind, or a run of them.
_ONE_CLASS = re.compile(
    rb"(?:\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]|\\[dDsSwW\W]|\\[pP](?:\w|\{\^?\w+\})|[\w ,!-])"
    rb"(\+?)"
)


@functools.lru_cache(256)
def compiled(pattern: bytes) -> Any:
    """An RE2 pattern over UTF-8 bytes."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"invalid pattern {shown(pattern)}: {shown(error.args[0])}.") from None


def _matches(x: np.ndarray, pattern: bytes) -> np.ndarray:
    match = compiled(pattern).fullmatch
    return mapped(functools.cache(lambda item: match(item) is not None), x, bool)  # Words recur.


def _rewrite_parts(rewrite: bytes) -> list[bytes | int]:
    """Literal text and group numbers. As in RE2, an unknown escape ends the replacement."""
    parts: list[bytes | int] = []
    for part in re.findall(rb"\\.?|[^\\]+", rewrite, re.DOTALL):
        if part[:1] != b"\\" or part == b"\\\\":
            parts.append(part.removeprefix(b"\\"))
        elif part[1:].isdigit():
            parts.append(int(part[1:]))
        else:
            break
    return parts


@functools.lru_cache(256)
def _replacer(pattern: bytes, rewrite: bytes, everywhere: bool) -> Callable[[bytes], bytes]:
    regex, parts = compiled(pattern), _rewrite_parts(rewrite)
    if any(isinstance(part, int) and part > regex.groups for part in parts):
        return bytes  # RE2 replaces nothing if the rewrite names a group that is not there.

    def replace(item: bytes) -> bytes:
        pieces: list[bytes] = []
        position, last_end = 0, -1
        while match := regex.search(item, position):
            start, end = match.span()
            if end == last_end:  # Unlike Python, RE2 skips an empty match right after a match.
                if end == len(item):
                    break
                pieces.append(characters(item[end : end + 4])[0])
                position += len(pieces[-1])
                continue
            pieces.append(item[position:start])
            pieces += [part if isinstance(part, bytes) else match[part] or b"" for part in parts]
            position = last_end = end
            if not everywhere:
                break
        return b"".join(pieces) + item[position:]

    return replace


@functools.lru_cache(1 << 16)
def _is_in_class(pattern: bytes, character: str) -> bool:
    return compiled(pattern).fullmatch(character.encode()) is not None


def _replaced(x: np.ndarray, pattern: bytes, rewrite: bytes, everywhere: bool) -> np.ndarray:
    """Calling RE2 for each match is slow, so for a class it is asked once for each character."""
    general, form = _replacer(pattern, rewrite, everywhere), _ONE_CLASS.fullmatch(pattern)
    if form is None or b"\\" in rewrite:
        return mapped(general, x)
    try:
        text, replacement = b"\n".join(x.flat).decode(), rewrite.decode()
    except UnicodeDecodeError:
        return mapped(general, x)
    members = "".join(sorted(each for each in set(text) if _is_in_class(pattern, each)))
    if not members:
        return x
    if members.isascii() and everywhere and not rewrite:
        dropped = members.encode()
        return mapped(lambda item: item.translate(None, dropped), x)
    plain = re.compile(f"[{re.escape(members)}]{form[1].decode()}")
    return mapped(lambda item: plain.sub(replacement, item.decode(), not everywhere).encode(), x)


elementwise("RegexFullMatch", "input: string, pattern: string -> output: bool").kernel(
    lambda x, pattern: _matches(x, scalar(pattern, "pattern"))
)
elementwise("StaticRegexFullMatch", "input: string -> output: bool", pattern=str).kernel(
    lambda x, *, pattern: _matches(x, encoded(pattern))
)
replace = elementwise(
    "RegexReplace",
    "input: string, pattern: string, rewrite: string -> output: string",
    replace_global=True,
)
static_replace = elementwise(
    "StaticRegexReplace",
    "input: string -> output: string",
    pattern=str,
    rewrite=str,
    replace_global=True,
)


@replace.kernel
def _replace_kernel(
    x: np.ndarray, pattern: np.ndarray, rewrite: np.ndarray, *, replace_global: bool
) -> np.ndarray:
    texts = scalar(pattern, "pattern"), scalar(rewrite, "rewrite")
    return _replaced(x, *texts, replace_global)


@static_replace.kernel
def _static_replace_kernel(
    x: np.ndarray, *, pattern: str, rewrite: str, replace_global: bool
) -> np.ndarray:
    return _replaced(x, encoded(pattern), encoded(rewrite), replace_global)
