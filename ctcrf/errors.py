"""The two ways in which work ends early."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line: what was received, and how to fix it."""


class Cancelled(Exception):
    """Raise this from a progress callback to stop the work."""
