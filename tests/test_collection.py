"""pytest-xdist refuses to run if two of its workers collect different names."""

import os
import subprocess
import sys
from pathlib import Path

COLLECT = "import pytest, sys, time; time.time = lambda: {}; sys.exit(pytest.main(['--co', '-q', '-n0']))"


def test_the_names_of_the_tests_depend_neither_on_the_time_nor_on_hashing():
    def names(seed):
        command = [sys.executable, "-c", COLLECT.format(1.7e9 + seed)]
        environment = os.environ | {"PYTHONHASHSEED": str(seed)}
        printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment, text=True)
        return [line for line in printed.splitlines() if "::" in line]

    assert len(first := names(1)) > 1000
    assert first == names(2)
