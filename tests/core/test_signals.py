import os
import subprocess
import sys

import pytest

# The signal arrives while the kernel runs, and is first seen when Numba converts the result.
INTERRUPTED_KERNEL = """
import ctypes, signal, sys
import numpy as np
from drivescape.core.jit import kernel

raise_signal = ctypes.CDLL(None)["raise"]
raise_signal.argtypes, raise_signal.restype = [ctypes.c_int], ctypes.c_int

@kernel
def make_arrays(send, number):
    if number:
        send(number)
    return np.zeros(3), np.ones(2)

number = getattr(signal, sys.argv[1])
signal.signal(number, signal.default_int_handler)
make_arrays(raise_signal, 0)
interrupt_count = 0
for _ in range(200):
    try:
        make_arrays(raise_signal, int(number))
    except KeyboardInterrupt:
        interrupt_count += 1
print(interrupt_count, signal.getsignal(number) is signal.default_int_handler)
"""

INTERRUPTED_COMPILATION = """
import signal
import numpy as np
from numba.core import event
from drivescape.core.jit import kernel

@kernel
def make_array(size):
    return np.ones(size)

class Interrupter(event.Listener):
    def on_start(self, _):
        signal.raise_signal(signal.SIGINT)
    def on_end(self, _):
        pass

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with event.install_listener("numba:compile", Interrupter()):
        make_array(2)
except KeyboardInterrupt:
    print(len(make_array.dispatcher.signatures), make_array(2).sum())
"""


def run_script(directory, source, *arguments):
    """Run `source` under a package module's name, since kernels are cached by module."""
    script = directory / "script.py"
    script.write_text(f"__name__ = 'drivescape.core.signals'\n{source}")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory)}
    command = [sys.executable, script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGALRM"])
def test_signal_during_kernel_raises_after_it_returns(tmp_path, signal_name):
    process = run_script(tmp_path, INTERRUPTED_KERNEL, signal_name)
    assert (process.returncode, process.stdout) == (0, "200 True\n"), process.stderr


def test_interrupt_stops_compilation_and_kernel_stays_usable(tmp_path):
    process = run_script(tmp_path, INTERRUPTED_COMPILATION)
    assert (process.returncode, process.stdout) == (0, "0 2.0\n"), process.stderr
