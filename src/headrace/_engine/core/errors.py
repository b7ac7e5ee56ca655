"""TensorFlow's exception classes."""

from __future__ import annotations

from typing import Any

OK, CANCELLED, UNKNOWN, INVALID_ARGUMENT, DEADLINE_EXCEEDED, NOT_FOUND = range(6)
ALREADY_EXISTS, PERMISSION_DENIED, RESOURCE_EXHAUSTED, FAILED_PRECONDITION = range(6, 10)
ABORTED, OUT_OF_RANGE, UNIMPLEMENTED, INTERNAL, UNAVAILABLE, DATA_LOSS = range(10, 16)
UNAUTHENTICATED = 16
# Messages quote names and data from files, and a terminal would obey their control characters.
_ESCAPES = {c: f"\\x{c:02x}" for c in (*range(9), *range(11, 32), *range(127, 160))}


class OpError(Exception):
    """An op failed while running. Each subclass stands for one status code."""

    error_code = UNKNOWN
    _located = False  # Whether the message already names the op and the user's line.

    def __init__(
        self, node_def: Any, op: Any, message: str, error_code: Any = None, *payloads: Any
    ) -> None:
        super().__init__(node_def, op, message)
        self.node_def, self.op, self.message = node_def, op, message
        if isinstance(error_code, int):
            self.error_code = error_code
        elif error_code is not None:
            payloads = (error_code,)
        self.experimental_payloads = payloads[0] if payloads else {}

    @classmethod
    def of(cls, message: str) -> Any:
        """Make an error from a message alone."""
        return cls(None, None, message)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, None, self.message, self.error_code)

    def __str__(self) -> str:
        return str(self.message).translate(_ESCAPES)


class CancelledError(OpError):
    """The work was cancelled."""

    error_code = CANCELLED


class UnknownError(OpError):
    """A failure that fits no other class, such as an exception in a Python callback."""


class InvalidArgumentError(OpError):
    """An op got a value, shape or type that it cannot take."""

    error_code = INVALID_ARGUMENT


class DeadlineExceededError(OpError):
    """The time allowed ran out."""

    error_code = DEADLINE_EXCEEDED


class NotFoundError(OpError):
    """A file, key or op does not exist."""

    error_code = NOT_FOUND


class AlreadyExistsError(OpError):
    """The thing to be created exists."""

    error_code = ALREADY_EXISTS


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    error_code = PERMISSION_DENIED


class ResourceExhaustedError(OpError):
    """Memory or disk space ran out."""

    error_code = RESOURCE_EXHAUSTED


class FailedPreconditionError(OpError):
    """Something must happen first, such as initializing a variable."""

    error_code = FAILED_PRECONDITION


class AbortedError(OpError):
    """The work was given up, usually because of concurrent work."""

    error_code = ABORTED


class OutOfRangeError(OpError):
    """Reading went past the end of the input."""

    error_code = OUT_OF_RANGE


class UnimplementedError(OpError):
    """The op does not support this case."""

    error_code = UNIMPLEMENTED


class InternalError(OpError):
    """One of the engine's own assumptions does not hold."""

    error_code = INTERNAL


class UnavailableError(OpError):
    """A device or a peer cannot be reached."""

    error_code = UNAVAILABLE


class DataLossError(OpError):
    """Stored data is damaged."""

    error_code = DATA_LOSS


class UnauthenticatedError(OpError):
    """The request has no valid credentials."""

    error_code = UNAUTHENTICATED


class OperatorNotAllowedInGraphError(TypeError):
    """Python needed the value of a tensor that only stands for a value."""


class InaccessibleTensorError(ValueError):
    """A tensor was used outside the function that defines it."""


_BY_CODE = {cls.error_code: cls for cls in OpError.__subclasses__()}


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    """The exception class of a status code."""
    return _BY_CODE[error_code]


def error_code_from_exception_type(cls: type[OpError]) -> int:
    """The status code of an exception class."""
    return cls.error_code
