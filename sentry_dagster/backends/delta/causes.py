"""Explains what deltalake and its storage client raise: the cause on one line, and a remedy."""

import re

from deltalake.exceptions import DeltaError

_NOISE = re.compile(
    r"(?s:\n\s+0: .*)"  # The backtrace that RUST_BACKTRACE adds.
    r"|\x1b\[\d+m|↳|<\?xml[^>]*>|<(RequestId|HostId|Resource|Key|BucketName)>.*?</\1>"
    r"|RequestId:\S+|Time:\d[\w:.-]+|</?(Error|Code|Message)>|Error performing (list request)?"
    r"|(Kernel|External|Generic( DeltaTable| delta kernel)?) error:"
)
_REMEDIES = {
    r"NoSuchBucket|ContainerNotFound": "Create the bucket or container, or correct `backend.root`.",
    r"\b40[13] [A-Z]|privileges|credential|Permission denied": (
        "Check the credentials (`storage_options` or the environment), and what they may access."
    ),
    r"error sending request|timed out|\b(429|5\d\d) [A-Z]|response body": (
        "Check that the store is up and that its endpoint is right, and try again."
    ),
    r"No space left|quota": "Free some disk space, and try again.",
    r"File name too long": "Give the table or its root a shorter name.",
    r"[Uu]nsupported|not supported|[Uu]nknown feature": (
        "Use the databricks or spark backend for this table."
    ),
    r"404 Not Found|No such file|Object at location .* not found": (
        "Put the missing file back, or write the table again."
    ),
}
"""The remedy for each pattern of cause. The first that matches is given."""


def is_from_store(error: BaseException) -> bool:
    """Say whether an error came from the storage layer rather than from a bug of ours.

    deltalake also raises bare `Exception`s, and panics on a path that it cannot parse.
    """
    unnamed = type(error).__name__ in ("Exception", "PanicException")
    return unnamed or isinstance(error, DeltaError | OSError | ValueError | OverflowError)


def one_line(error: BaseException) -> str:
    """An error's message without colours, request ids, markup and the names of layers."""
    return " ".join(_NOISE.sub(" ", str(error)).split()).rstrip(".")


def remedy(error: BaseException) -> str:
    """What to do about an error. One that is not about access means that a file is malformed."""
    text = one_line(error)
    if known := next((said for cause, said in _REMEDIES.items() if re.search(cause, text)), None):
        return known
    if isinstance(error, OSError) and error.errno:
        return "Check that path and its disk, and try again."
    return "If a file of the table is damaged, restore it from a backup, or write the table again."
