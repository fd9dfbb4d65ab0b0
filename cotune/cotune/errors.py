"""The failures that cotune reports without a traceback."""


class CotuneError(Exception):
    """A failure that is not the input's fault. The command line exits with status 1."""


class InputError(CotuneError):
    """A file or an option is wrong. The command line exits with status 2."""
