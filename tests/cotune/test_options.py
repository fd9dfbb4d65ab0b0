"""The command line, the Python calls and the records say the same."""

import ast
import inspect
import subprocess
import sys
from dataclasses import MISSING

import pytest

import cotune
from cotune.cli.verbs import VERBS


@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_has_the_options_of_its_call_and_uses_each(verb):
    call, (_, options) = getattr(cotune, verb), VERBS[verb]
    defaults = {
        name: MISSING if it.default is it.empty else it.default
        for name, it in inspect.signature(call).parameters.items()
    }
    assert set(options) == set(defaults) - {"progress", "token"}
    assert all(defaults[name] in (it.default, None) for name, it in options.items())
    body = ast.walk(ast.parse(inspect.getsource(call)))
    assert set(defaults) <= {node.id for node in body if isinstance(node, ast.Name)}


def test_help_imports_no_verb():
    script = "import sys, cotune.cli; print({'numpy', 'cotune.commands'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
