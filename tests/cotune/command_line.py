"""Runs the command line in this process."""

import contextlib
import io
import json
import signal
from typing import NamedTuple
from unittest import mock

import pytest

from cotune.cli import main


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str


def invoke(*arguments):
    output, errors = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["cotune", *map(str, arguments)]),
        mock.patch.dict("os.environ", COLUMNS="80"),
        mock.patch.object(signal, "signal"),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return Outcome(ending.value.code, output.getvalue(), errors.getvalue())


def invoke_json(*arguments):
    outcome = invoke(*arguments, "--json")
    assert outcome.status == 0, outcome.errors
    result = json.loads(outcome.output)
    assert result["format"] == 1
    return result
