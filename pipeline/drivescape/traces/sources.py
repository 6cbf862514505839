"""Finding trace files in directories and archives, and assigning their default trace ids."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from operator import itemgetter
from pathlib import Path, PurePath
from urllib.parse import unquote

from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import hash_repr
from drivescape.storage.files import compute_cache_key, register_inputs
from drivescape.storage.manifests import is_manifest
from drivescape.tabular.accounting import (
    ExclusionReason,
    Exclusions,
    RecordCounts,
    log_exclusions,
    log_warnings,
)
from drivescape.tabular.compression import read_first_bytes
from drivescape.traces.archives import extract_members
from drivescape.traces.columns import has_position_columns, is_identity_column
from drivescape.traces.result_files import find_result_files
from drivescape.traces.sniffing import (
    ARCHIVE_FORMAT,
    FORMAT_BY_SUFFIX,
    UNSUPPORTED_ARCHIVE_SUFFIXES,
    detect_format,
    get_format_suffix,
    is_feed_snapshot,
    list_dbc_files,
    strip_compression_suffix,
)
from drivescape.traces.vehicles.name_dates import extract_date_key
lazy from drivescape.tabular.gis import list_source_files

SCORES_FILE = "scores.csv"
NO_FIXES_WARNING = "there are no fixes in it."

_SYSTEM_DIRECTORIES = ("__MACOSX", "lost+found")
# Files with these suffixes cannot be traces, so they are skipped without a warning.
_NON_TRACE_SUFFIX = re.compile(
    r"\.(osm|pbf|html?|md|pdf|docx?|png|jpe?g|mp4|mov|ya?ml|dvc|py|ipynb|npy|npz|arrow|truth|crc|"
    r"dbc|dbf|shx|prj|cpg|qix|qmd|sb[nx]|db|ini|gpkg-(wal|shm|journal))"
)
_TAKEOUT_MONTH = re.compile(r"\d{4}_[A-Z]{3,9}\.json")
_TAKEOUT_METADATA = ("Settings.json", "Tombstones.csv")
_HIVE_PARTITION = re.compile(r"(\w+)=(.*)")
_NULL_PARTITION_VALUES = ("", "__HIVE_DEFAULT_PARTITION__")


@dataclass(frozen=True)
class TraceFile:
    """An input file, which may have been extracted from an archive."""

    path: Path  # on disk
    display_name: Path  # for messages: `path`, or the archive's path followed by the member's
    name: str = ""  # the default trace id
    directory: str | None = None  # below that of all the files; None if they are all in one
    error_message: str | None = None  # set if the file is an archive that cannot be extracted

    @property
    def partition_values(self) -> dict[str, str | None]:
        """The column values given by Hive-style parent directories, such as `driver_id=ann`."""
        matches = (_HIVE_PARTITION.fullmatch(parent.name) for parent in self.display_name.parents)
        pairs = [match.groups() for match in takewhile(bool, matches) if match]
        return {
            column: None if value in _NULL_PARTITION_VALUES else unquote(value)
            for column, value in reversed(pairs)
        }

    @property
    def cache_key(self) -> object:
        """A cache key that changes with the file, its sidecars, or the archive that contains it."""
        outer_file = next(
            (path for path in (self.display_name, *self.display_name.parents) if path.is_file()),
            self.display_name,
        )
        files = [*list_source_files(outer_file), *list_dbc_files(outer_file)]
        return (
            [compute_cache_key(file) for file in files],
            self.display_name.absolute(),
            self.name,
            self.directory,
        )

    @property
    def id_namespace(self) -> str:
        """The namespace of the file's trace ids: its Hive partition's ids, or else `name`.

        The snapshots of a live feed share the name of their directory, so traces span them.
        """
        ids = [
            value for column, value in self.partition_values.items() if is_identity_column(column)
        ]
        if namespace := "/".join(filter(None, ids)):
            return namespace
        if is_feed_snapshot(self.path):
            return _escape_path(self.display_name).parent.name
        return self.name


def find_trace_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the files in `paths` and the trace files under its directories, without duplicates.

    Explicit files keep their order. The files of consecutive directories are sorted together by the
    date in their relative paths, so that a new day comes last and cached partitions stay valid.
    """
    files_by_real_path: dict[Path, Path] = {}
    exclusions: list[tuple[Path, Exclusions]] = []
    try:
        for is_directory, group in groupby(map(Path, paths), key=Path.is_dir):
            dated_files: list[tuple[str, Path]] = []
            for path in group:
                if not path.exists():
                    raise DrivescapeError(f"{path} does not exist.")
                if not is_directory:
                    dated_files.append(("", path))
                    continue
                files = {file.relative_to(path): file for file in _walk_files(path, set())}
                names = _select_trace_files(files, path, RecordCounts(len(files)), exclusions)
                dated_files += [(extract_date_key(name.as_posix()), files[name]) for name in names]
            for _, file in sorted(dated_files, key=itemgetter(0)):
                files_by_real_path.setdefault(file.resolve(), file)
    finally:
        log_exclusions(exclusions)
    return list(files_by_real_path.values())


def find_default_scores(paths: Iterable[Path]) -> Path | None:
    """Return the `SCORES_FILE` in the directories `paths`, or None. Raise if there are several."""
    files = list(
        dict.fromkeys(path / SCORES_FILE for path in paths if (path / SCORES_FILE).is_file())
    )
    if len(files) > 1:
        raise DrivescapeError(
            f"Both {files[0]} and {files[1]} exist. Choose one with `scores` (--scores)."
        )
    return files[0] if files else None


def open_trace_files(paths: Sequence[Path], temporary_directory: Path) -> list[TraceFile]:
    """Return a uniquely named `TraceFile` for each of `paths`, or for each member of an archive.

    Archives are extracted into `temporary_directory`. One that fails gets an `error_message`.
    """
    if not paths:
        raise DrivescapeError("At least one trace file is required, got none.")
    files = []
    renamed_members = []
    exclusions: list[tuple[Path, Exclusions]] = []
    for path in paths:
        try:
            if detect_format(path) != ARCHIVE_FORMAT:
                files.append(TraceFile(path, display_name=path))
                continue
            counts = RecordCounts()
            directory = temporary_directory / f"archive-{hash_repr(compute_cache_key(path))}"
            members = extract_members(path, directory, counts)
            names = _select_trace_files(members, path, counts, exclusions)
            names.sort(key=lambda name: extract_date_key(name.as_posix()))
            files += [TraceFile(members[name], display_name=path / name) for name in names]
            renamed_members += [path / name for name in names if name.name != members[name].name]
        except DrivescapeError as error:
            files.append(TraceFile(path, display_name=path, error_message=str(error)))
    log_exclusions(exclusions)
    warning = "an earlier member has the same name. Both are read; remove one if it is outdated."
    log_warnings((member, [warning]) for member in renamed_members)
    return _name_files(files)


def _name_files(files: Sequence[TraceFile]) -> list[TraceFile]:
    """Return `files` with their `name` and `directory`."""
    paths = remove_common_parent([_escape_path(file.display_name) for file in files])
    has_directories = any(path.parent.parts for path in paths)
    return [
        replace(file, name=name, directory="/".join(path.parent.parts) if has_directories else None)
        for file, path, name in zip(files, paths, _make_default_trace_ids(paths), strict=True)
    ]


def _select_trace_files(
    files: Mapping[Path, Path],
    source: Path,
    counts: RecordCounts,
    exclusions: list[tuple[Path, Exclusions]],
) -> list[Path]:
    """Return the sorted names of the trace files in the directory or archive `source`.

    `files` maps names relative to `source` to paths on disk. The other files are recorded in
    `counts`, whose exclusions are then appended to `exclusions`.
    """
    # Members that were renamed to be unique keep their order in the archive.
    names = sorted(files, key=lambda name: name.with_name(files[name].name))
    reasons = {name: _get_exclusion_reason(name, files[name]) for name in names}
    reasons |= _find_redundant_takeout_files(names)
    result_files = find_result_files([files[name] for name in reasons if reasons[name] is None])
    trace_names = []
    for name, reason in reasons.items():
        if reason or files[name] in result_files:
            counts.exclude_records(reason or ExclusionReason.RESULT_FILE, label=name.as_posix())
        else:
            trace_names.append(name)
    register_inputs(*(files[name] for name in files if name.name.lower() == SCORES_FILE))
    exclusions.append((source, counts.verify_counts(source, len(trace_names))))
    if not trace_names:
        raise DrivescapeError(f"{source} contains no trace file ({', '.join(FORMAT_BY_SUFFIX)}).")
    return trace_names


def _find_redundant_takeout_files(names: list[Path]) -> dict[Path, ExclusionReason]:
    """Return the `names` that are Google Takeout's settings, or that repeat its `Records.json`."""
    record_directories = {name.parent for name in names if name.name == "Records.json"}
    monthly_files = [name for name in names if _TAKEOUT_MONTH.fullmatch(name.name)]
    directories = record_directories.union(*(name.parents[:3] for name in monthly_files))
    reasons = {
        name: ExclusionReason.OTHER_FILE
        for name in names
        if name.name in _TAKEOUT_METADATA and name.parent in directories
    }
    return reasons | {
        name: ExclusionReason.TAKEOUT_FILE
        for name in names
        if (name.name == "Timeline Edits.json" or _TAKEOUT_MONTH.fullmatch(name.name))
        and record_directories.intersection(name.parents[:3])
    }


def _get_exclusion_reason(name: Path, file: Path) -> ExclusionReason | None:
    """Return the reason to exclude `file`, whose relative path is `name`, or None to read it."""
    suffix = get_format_suffix(name)
    has_trace_suffix = suffix in FORMAT_BY_SUFFIX or suffix in UNSUPPORTED_ARCHIVE_SUFFIXES
    if (
        any(map(_is_system_directory, name.parts[:-1]))
        or name.name.startswith(("._", "~$"))
        or is_manifest(name)
        or name.stem.lower() in ("readme", "license")
    ):
        return ExclusionReason.OTHER_FILE
    if name.name.startswith("."):
        return ExclusionReason.HIDDEN_FILE if has_trace_suffix else ExclusionReason.OTHER_FILE
    if name.name.lower() == SCORES_FILE:
        text = read_first_bytes(file, 4096).replace(b"\0", b"").decode(errors="ignore")
        rows = (re.split(r"[,;\t|]", line) for line in text.splitlines())
        has_positions = any(has_position_columns(cells, overrides={}) for cells in rows)
        return ExclusionReason.SCORE_FILE if has_positions else ExclusionReason.OTHER_FILE
    if has_trace_suffix:
        return None
    is_non_trace = _NON_TRACE_SUFFIX.fullmatch(suffix) or name.name.startswith("_")
    # Snapshots often have no suffix, or one that other formats share, such as .xml and .pbf.
    is_candidate = (not is_non_trace or suffix == ".pbf") and file.is_file()
    if is_candidate and is_feed_snapshot(file, include_json=False):
        return None
    return ExclusionReason.OTHER_FILE if is_non_trace else ExclusionReason.UNKNOWN_SUFFIX


def _is_system_directory(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _SYSTEM_DIRECTORIES


def _walk_files(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the files under `directory`, skipping system directories and those in `visited`.

    Unlike `Path.rglob`, this follows symbolic links and raises for an unreadable directory.
    """
    if (real_path := directory.resolve()) in visited:
        return
    visited.add(real_path)
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        raise DrivescapeError(f"Cannot read {directory}: {error.strerror}.") from error
    for path in paths:
        if not path.is_dir():
            yield path
        elif not _is_system_directory(path.name):
            yield from _walk_files(path, visited)


def remove_common_parent[P: PurePath](paths: Sequence[P]) -> list[P]:
    """Return `paths` relative to their deepest common directory.

    Paths on different Windows drives have none, so each then starts with its drive, as in C/logs.
    """
    common_parents = set.intersection(*(set(path.parents) for path in paths))
    if common_parents:
        root = max(common_parents, key=lambda parent: len(parent.parts))
        return [path.relative_to(root) for path in paths]
    return [
        path.with_segments(*re.findall(r"[^\\/:?]+", path.drive), *path.parts[1:]) for path in paths
    ]


def _escape_path(path: Path) -> Path:
    """Return the absolute `path` in UTF-8, which Arrow requires, with other bytes escaped."""
    return Path(os.fsencode(os.path.normpath(path.absolute())).decode(errors="backslashreplace"))


def _make_default_trace_ids(relative_paths: list[Path]) -> list[str]:
    """Return the first unique one of each file's stem, path without a suffix, and relative path."""
    ids = [strip_compression_suffix(path).stem for path in relative_paths]
    suffixless_paths = [strip_compression_suffix(path).with_suffix("") for path in relative_paths]
    for fallback_paths in (suffixless_paths, relative_paths):
        id_counts = Counter(ids)
        ids = [
            trace_id if id_counts[trace_id] == 1 else path.as_posix()
            for trace_id, path in zip(ids, fallback_paths, strict=True)
        ]
    return ids
