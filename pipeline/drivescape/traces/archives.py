"""Extracting zip archives member by member, so that no member overwrites another."""

import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Container
from pathlib import Path

from drivescape.core.errors import DISK_FULL_ERRNOS, DrivescapeError
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.compression import ZIP_ERRORS, check_extracted_size
from drivescape.traces.sniffing import FORMAT_BY_SUFFIX, get_format_suffix, strip_compression_suffix

# These are invalid in Windows file names, where `zipfile` replaces them.
_RESERVED_CHARACTERS = re.compile(r'[:<>|"?*]')


def extract_members(path: Path, directory: Path, counts: RecordCounts) -> dict[Path, Path]:
    """Extract the archive `path` into `directory`, and map unique member names to paths on disk.

    The nth member with a given name goes to subdirectory n, which keeps a Shapefile with its
    sidecars. Names that differ only in case count as equal, as they do on some file systems.
    """
    files: dict[Path, Path] = {}
    name_counts: Counter[str] = Counter()
    fingerprints: set[tuple[str, int, int]] = set()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            counts.source_count += len(members)
            check_extracted_size(path, sum(member.file_size for member in members))
            for member in members:
                fingerprint = (member.filename, member.file_size, member.CRC)
                if fingerprint in fingerprints and _is_single_file_trace(member.filename):
                    counts.exclude_records(ExclusionReason.DUPLICATE_MEMBER, label=member.filename)
                    continue
                fingerprints.add(fingerprint)
                name_key = _normalise_member_name(member.filename)
                name_counts[name_key] += 1
                root = directory / str(name_counts[name_key])
                file = Path(archive.extract(member, root))  # `extract` prevents path traversal
                files[_make_unique_name(file.relative_to(root), files)] = file
    except (*ZIP_ERRORS, OSError) as error:
        if getattr(error, "errno", None) in DISK_FULL_ERRNOS:
            raise
        raise DrivescapeError(f"Cannot extract {path} ({error}).") from error
    return files


def _is_single_file_trace(member_name: str) -> bool:
    """Return whether `member_name` has the suffix of a trace format that has no sidecars."""
    suffix = get_format_suffix(Path(member_name))
    return suffix in FORMAT_BY_SUFFIX and suffix != ".shp"


def _normalise_member_name(member_name: str) -> str:
    """Return a key that is equal for any two names that a file system may store as one file."""
    name = _RESERVED_CHARACTERS.sub("_", unicodedata.normalize("NFC", member_name.casefold()))
    components = (component.rstrip(". ") for component in re.split(r"[/\\]", name))
    return "/".join(filter(None, components))


def _make_unique_name(name: Path, used_names: Container[Path]) -> Path:
    """Return `name`, numbered as in `log (2).csv.gz` if it is in `used_names`."""
    stem = strip_compression_suffix(name).stem
    unique_name = name
    number = 1
    while unique_name in used_names:
        number += 1
        unique_name = name.with_name(f"{stem} ({number}){name.name.removeprefix(stem)}")
    return unique_name
