"""Git ignore rules for personal and licensed files."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from drivescape.storage.files import suspend_transaction, write_atomically

_LOG = logging.getLogger("drivescape")
_PATTERN_SYNTAX = re.compile(r"[\\*?\[ ]")


def append_ignore_rules(ignore_file: Path, rules: str) -> None:
    """Append the lines `rules` to `ignore_file`, unless it has them. Its content is preserved."""
    content = ignore_file.read_bytes() if ignore_file.exists() else b""
    addition = os.fsencode(rules)
    if b"\n" + addition not in b"\n" + content.replace(b"\r\n", b"\n"):
        separator = b"\n" if content and not content.endswith(b"\n") else b""
        with write_atomically(ignore_file) as temporary_path:
            temporary_path.write_bytes(content + separator + addition)


@suspend_transaction()  # the rules must be written even if the command then fails
def ignore_in_git(paths: Iterable[Path]) -> None:
    """Make the Git repository of the working directory ignore `paths`, if they are inside it.

    Each rule goes into the .gitignore of the working directory, or else of the repository's root.
    """
    if not shutil.which("git") or not (root := _run_git("rev-parse", "--show-toplevel")):
        return
    repository_root = Path(root.removesuffix("\n")).resolve()
    working_directory = Path.cwd()
    for path in dict.fromkeys(alias for requested in paths for alias in _list_aliases(requested)):
        if not path.is_relative_to(repository_root) or working_directory.is_relative_to(path):
            continue
        if not _is_ignored(path):
            base = working_directory if path.is_relative_to(working_directory) else repository_root
            pattern = _PATTERN_SYNTAX.sub(r"\\\g<0>", path.relative_to(base).as_posix())
            append_ignore_rules(base / ".gitignore", f"/{pattern}\n")
            _LOG.warning("Added %s to %s, since it may be private.", path, base / ".gitignore")
        _warn_if_tracked(path)


def _list_aliases(path: Path) -> list[Path]:
    """Return the real path and each symbolic link that leads to it, which DVC would follow."""
    links = (prefix for prefix in (path, *path.parents) if prefix.is_symlink())
    return [path.resolve(), *(link.parent.resolve() / link.name for link in links)]


def _is_ignored(path: Path) -> bool:
    """Return whether Git ignores `path` or, for a directory, any file in it."""
    sample_path = path / "any-file" if path.is_dir() and not path.is_symlink() else path
    return bool(_run_git("check-ignore", "--no-index", "--", str(sample_path)))


def _warn_if_tracked(path: Path) -> None:
    tracked = _run_git("--literal-pathspecs", "ls-files", "-z", "--", str(path)).split("\0")
    if any(name and Path(name).name not in ("README.md", ".gitignore") for name in tracked):
        _LOG.warning(
            "Git already tracks files in %s, so an ignore rule does not cover them. If they are "
            "private, untrack them with `git rm -r --cached`. Earlier commits still hold them.",
            path,
        )


def _run_git(*arguments: str) -> str:
    """Return Git's standard output, which is empty outside a repository."""
    return os.fsdecode(subprocess.run(["git", *arguments], capture_output=True, check=False).stdout)
