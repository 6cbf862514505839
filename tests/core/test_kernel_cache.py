import os
import shutil
import subprocess
import sys

import pytest

from drivescape.core.fingerprint import PACKAGE_DIRECTORY

KERNEL_MODULE = """
from drivescape.constants import FACTOR
from drivescape.core.jit import kernel

@kernel
def scale_value(value):
    return FACTOR * value
"""
SCRIPT = "from drivescape.scaling import scale_value; print(scale_value(21))"


class KernelPackage:
    """A copy of `drivescape.core` with one small kernel, whose constant is in another module."""

    def __init__(self, directory, cache_directory):
        self.directory = directory
        self.package_directory = directory / "drivescape"
        self.cache_directory = cache_directory
        shutil.copytree(PACKAGE_DIRECTORY / "core", self.package_directory / "core")
        (self.package_directory / "__init__.py").touch()
        (self.package_directory / "constants.py").write_text("FACTOR = 2\n")
        (self.package_directory / "scaling.py").write_text(KERNEL_MODULE)

    def start_script(self, prefix=""):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(self.cache_directory)}
        return subprocess.Popen(
            [sys.executable, "-c", prefix + SCRIPT],
            cwd=self.directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run_script(self, prefix="", expected_output="42\n"):
        """Return the script's standard error."""
        output, errors = self.start_script(prefix).communicate()
        assert output == expected_output, errors
        return errors


@pytest.fixture
def kernel_package(tmp_path):
    return KernelPackage(tmp_path / "first", tmp_path / "cache")


def test_only_first_run_compiles_even_at_another_install_path(kernel_package, tmp_path):
    assert kernel_package.run_script().count("Compiling") == 1
    assert KernelPackage(tmp_path / "second", kernel_package.cache_directory).run_script() == ""


def test_change_in_imported_module_invalidates_cache(kernel_package):
    kernel_package.run_script()
    (kernel_package.package_directory / "constants.py").write_text("FACTOR = 10\n")
    assert "Compiling" in kernel_package.run_script(expected_output="210\n")


def test_unwritable_cache_warns_and_does_not_fall_back_to_pycache(kernel_package):
    kernel_package.cache_directory.touch()
    assert "set NUMBA_CACHE_DIR" in kernel_package.run_script()
    assert not list(kernel_package.package_directory.rglob("*.nbi"))


def test_kernel_runs_when_cache_write_fails(kernel_package):
    file_size_limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); "
    assert "Compiling" in kernel_package.run_script(file_size_limit)
    assert not list(kernel_package.cache_directory.rglob("*.nbc"))


def test_corrupt_cache_files_are_rebuilt(kernel_package):
    kernel_package.run_script()
    for pattern, corrupt in [
        ("*.nbi", lambda content: content[:0]),
        ("*.nbc", lambda content: content[:1000] + bytes(2000) + content[3000:]),
    ]:
        (file,) = kernel_package.cache_directory.rglob(pattern)
        file.write_bytes(corrupt(file.read_bytes()))
        assert "Compiling" in kernel_package.run_script()
    assert kernel_package.run_script() == ""


def test_only_one_of_two_concurrent_processes_compiles(kernel_package):
    processes = [kernel_package.start_script() for _ in range(2)]
    results = [process.communicate() for process in processes]
    assert [output for output, _ in results] == ["42\n", "42\n"]
    assert sorted("Compiling" in errors for _, errors in results) == [False, True]
