"""The example plugins. CI also installs them with pip, and checks the one that needs Numba."""

import ast
import doctest
from pathlib import Path

import numpy as np
import pytest

import equikern as ek
from equikern.conformance import assert_conforms
from tests.core.toy_plugin import toy
from tests.processes import ROOT

PUBLIC = {"equikern", "equikern.conformance", "equikern.kernels", "equikern.plugin"}


@pytest.fixture
def collatz(install_project):
    install_project(Path(ROOT, "examples", "equikern-collatz"))
    import equikern_collatz

    return equikern_collatz


def test_they_use_only_the_public_interface():
    imported = set()
    for file in Path(ROOT, "examples").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert {name for name in imported if name.partition(".")[0] == "equikern"} == PUBLIC


def test_the_added_workload_conforms(collatz, device):
    assert_conforms(device, workload="collatz")


def test_auto_goes_past_a_backend_that_lacks_the_workload(collatz, install, configure):
    install("idle", toy("del equikern_implementation", name="idle"))
    configure('disabled = ["cuda", "opencl"]\norder = ["idle"]')
    assert doctest.testmod(collatz) == (0, 1)
    assert collatz.stopping_times(np.ones((2, 0))).shape == (2, 0)
    with pytest.raises(ek.Unsupported, match="does not implement collatz"):
        collatz.stopping_times([1], backend="idle")
    with pytest.raises(ek.InputError):
        collatz.stopping_times([0])
