"""The library's messages name Python's keywords. The command line shows them with its own flags instead."""

_FLAGS = {
    "accept_code=True (--accept-code in a command)": "--accept-code",
    "accept_code=True": "--accept-code",
    "overwrite=True": "--overwrite",
    "with chunk=N": "with --chunk N",
    "with study=": "with --study",
    ", or open it with partial=True": "",  # no command has this option
}


def with_flags(message: str) -> str:
    """Return a message of the library with each Python keyword replaced by the flag that does the same."""
    for keyword, flag in _FLAGS.items():
        message = message.replace(keyword, flag)
    return message
