"""Finding OSM files by their suffixes, and computing their checksums."""

import hashlib
from pathlib import Path

from drivescape.core.errors import DrivescapeError

# Maps each accepted suffix to the canonical suffix of its format.
FORMAT_SUFFIXES = {
    ".pbf": ".osm.pbf",
    ".osm": ".osm",
    ".xml": ".osm",
    ".osm.gz": ".osm.gz",
    ".xml.gz": ".osm.gz",
    ".osm.bz2": ".osm.bz2",
    ".xml.bz2": ".osm.bz2",
}


def get_canonical_suffix(file_name: str) -> str | None:
    """Return the canonical suffix for the format of `file_name`, or None if it is not OSM."""
    for suffix, canonical_suffix in FORMAT_SUFFIXES.items():
        if file_name.lower().endswith(suffix):
            return canonical_suffix
    return None


def list_osm_files(directory: Path) -> list[Path]:
    """Return the OSM files in `directory`. An output of `drivescape extract` has exactly one."""
    return sorted(path for path in directory.glob("[!.]*") if get_canonical_suffix(path.name))


def find_extract(path: Path) -> Path:
    """Return `path` if it is a file, or the only OSM file in the directory `path`."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise DrivescapeError(f"{path} does not exist. Specify the path of an OSM file.")
    files = list_osm_files(path)
    if len(files) != 1:
        raise DrivescapeError(
            f"The directory {path} must contain exactly one OSM file, got {len(files)}. "
            "Specify the path of the file."
        )
    return files[0]


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
