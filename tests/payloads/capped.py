"""Runs code in a process whose memory and CPU time are capped, so that a missing limit fails and harms nothing."""

import subprocess
import sys

import pytest

_CAPS = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
"""


def run_capped(code, *arguments):
    if sys.platform != "linux":
        pytest.skip("needs Linux's resource limits")
    done = subprocess.run([sys.executable, "-c", _CAPS + code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()
