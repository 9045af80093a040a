"""Runs Python in a fresh process."""

import os
import subprocess
import sys
import textwrap

TIMEOUT = 240
"""Only there to turn a hang into a failure."""

_PREAMBLE = "import sys, numpy as np, equikern as ek\nfrom tests.samples import *\n"
ROOT = os.path.dirname(os.path.dirname(__file__))


def start_python(code, path=None, **variables):
    search = filter(None, [path and str(path), ROOT, os.environ.get("PYTHONPATH")])
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PREAMBLE + textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search)} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """Its standard output and error. It must succeed."""
    try:
        output, errors = process.communicate(timeout=TIMEOUT)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output, errors


def run_python(code, path=None, **variables):
    return finish(start_python(code, path, **variables))
