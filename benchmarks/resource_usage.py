"""Wall time, CPU time and peak memory of a command and all its processes."""

import os
import resource
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_POLL_S = 0.05


class ResourceUsage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # resident, summed over the processes, so shared pages count once for each
    output: str


def measure_command(*command: object, **environment: str) -> ResourceUsage:
    start_cpu_s = _get_children_cpu_s()
    start_time_s = time.perf_counter()
    peak_bytes = 0
    with tempfile.TemporaryFile("w+") as output:
        arguments = [str(argument) for argument in command]
        process = psutil.Popen(
            arguments, stdout=output, stderr=output, env=os.environ | environment
        )
        while True:
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
            with suppress(psutil.TimeoutExpired):
                status = process.wait(_POLL_S)
                break
        wall_s = time.perf_counter() - start_time_s
        output.seek(0)
        text = output.read()
    if status:
        raise SystemExit(f"{subprocess.list2cmdline(arguments)} failed:\n{text}")
    return ResourceUsage(wall_s, _get_children_cpu_s() - start_cpu_s, peak_bytes / 1e6, text)


def _get_children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
