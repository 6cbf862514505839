import os
import sys
from pathlib import Path

import pytest

from drivescape.core.runtime import run_in_subprocess


def test_subprocess_starts_with_a_path_object_in_sys_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("notebooks")])
    assert run_in_subprocess(os.getppid) == os.getpid()


@pytest.mark.parametrize("executable", ["/opt/qgis/bin/qgis", "", None])
def test_task_runs_in_this_process_when_python_is_embedded(monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    assert run_in_subprocess(os.getpid) == os.getpid()
