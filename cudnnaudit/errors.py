"""The exceptions that callers may catch."""


class AuditError(Exception):
    """Base of every expected failure. Its text is one line for the user."""


class UsageError(AuditError, ValueError):
    """An argument names no known GPU, rule or option."""


class InputError(AuditError):
    """An input cannot be read."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class MissingError(AuditError):
    """Live mode lacks PyTorch, a driver or a GPU."""


def cause_of(error: OSError) -> str:
    """The system's words, to follow a colon."""
    return (error.strerror or str(error)).lower()
