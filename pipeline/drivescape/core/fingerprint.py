"""Hashes of source code, which invalidate caches when the code changes."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
lazy from importlib.metadata import distributions, requires, version

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def hash_repr(content: object) -> str:
    """Return a 16-digit hash of `repr(content)`."""
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


@cache
def compute_code_fingerprint(name: str = "drivescape") -> str:
    """Hash all files of the package `name`, or the module `name` with its dependencies.

    The dependencies are the modules that it imports and the YAML files in their directories.
    """
    path = _get_module_path(name)
    if path.is_dir():
        files = set(_list_package_files(path))
    else:
        files = _find_dependencies(path.with_suffix(".py"))
        directories = {file.parent for file in files}
        files.update(file for directory in directories for file in directory.glob("*.yaml"))
    return hash_repr([_hash_file(file) for file in sorted(files, key=str)])


def _find_dependencies(source: Path) -> set[Path]:
    """Return `source` and the package's modules that it imports, also lazily or indirectly."""
    visited = set()
    queue = [source]
    while queue:
        if (file := queue.pop()) not in visited:
            visited.add(file)
            queue += _find_imports(file)
    return visited


@cache
def _find_imports(source: Path) -> list[Path]:
    """Return the package's modules that `source` imports at its top level.

    The names come from the cached bytecode, since parsing would add 0.5 s to every start.
    """
    code = SourceFileLoader(source.stem, str(source)).get_code(source.stem)
    names = code.co_names if code else ()
    modules = []
    for name in names:
        if name.partition(".")[0] == "drivescape":
            # In `from package import member`, the member may be a module.
            modules += [name] if _find_source(name) else [f"{name}.{member}" for member in names]
    return list(filter(None, map(_find_source, modules)))


@cache
def _find_source(module: str) -> Path | None:
    """Return the file of `module`, unless it is a package or belongs to another library."""
    if not module.startswith("drivescape."):
        return None
    file = _get_module_path(module).with_suffix(".py")
    return file if file.is_file() else None


@cache
def _hash_file(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


@cache
def get_release() -> str:
    """Return the version number of the installed package."""
    return version("drivescape")


def describe_version() -> str:
    """Return the version number and a hash of the source and the required libraries' versions."""
    required_names = [
        re.split(r"[^\w.-]", line)[0] for line in requires("drivescape") or () if ";" not in line
    ]
    # Parsing the metadata is slow, and the name and version are at its start.
    installed = (next(iter(distributions(name=library)), None) for library in required_names)
    metadata_heads = [
        library and (library.read_text("METADATA") or "")[:200] for library in installed
    ]
    build_hash = hash_repr([compute_code_fingerprint(), metadata_heads])
    return f"drivescape {get_release()} ({build_hash[:10]})"


def _get_module_path(name: str) -> Path:
    return PACKAGE_DIRECTORY.joinpath(*name.split(".")[1:])


def _list_package_files(package: Path) -> Iterator[Path]:
    """Yield the files of `package` except the project template, which only a wheel contains."""
    for directory, subdirectories, names in package.walk():
        subdirectories[:] = [
            name for name in subdirectories if name not in ("template", "__pycache__")
        ]
        yield from (directory / name for name in names if "." in name)
