"""Generation of a standalone DVC project from the repository's pipeline files."""

import re
import shutil
import subprocess
from pathlib import Path

from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import PACKAGE_DIRECTORY
from drivescape.storage.files import begin_transaction, write_text
from drivescape.storage.git_ignore import append_ignore_rules

_TEMPLATE_PATHS = (
    ".dvc/config",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "data/labels",
    "data/places/README.md",
    "data/speed_limits.yaml",
    "dvc.yaml",
    "notebooks",
    "params.yaml",
)
_CODE_DEPENDENCIES_PATTERN = re.compile(r"\*pins(,\s+\*\w+)*")
_RESOURCE_PATH_PATTERN = re.compile(r"pipeline/drivescape/([\w./]+)")
# The rules before this comment in the repository's .gitignore are only for development.
_IGNORE_RULES_START = "# Drivescape:"
_NOTEBOOK_IGNORE_RULE = """\
# Once run and saved, the notebook holds drivers' ids and positions.
/notebooks/outputs.ipynb
"""
_VERSION_STAGE = """\
stages:
  version:
    desc: Record the installed Drivescape version, so that an upgrade reruns the other stages.
    cmd: drivescape --version > data/version.txt
    always_changed: true
    outs:
      - data/version.txt: {cache: false}

"""


@begin_transaction()
def write_project(directory: Path) -> None:
    """Write the stages, parameters, labels and notebook of a project to `directory`.

    Raise DrivescapeError if a file exists with different content. An existing .gitignore is the
    exception: the project's rules are appended to it.
    """
    is_in_repository = _is_in_git_repository(directory)
    git_executable = None if is_in_repository else shutil.which("git")
    texts_by_path = _build_project_files(uses_git=is_in_repository or bool(git_executable))
    ignore_rules = texts_by_path.pop(".gitignore")
    for relative_path, text in texts_by_path.items():
        path = directory / relative_path
        if path.exists() and path.read_bytes() != text.encode():
            raise DrivescapeError(
                f"{path} exists with different content. Move it, or choose another directory."
            )
        write_text(path, text)
    append_ignore_rules(directory / ".gitignore", ignore_rules)
    if git_executable:  # DVC compares runs through Git
        process = subprocess.run([git_executable, "init", "--quiet"], cwd=directory, check=False)
        if process.returncode:
            raise DrivescapeError(f"`git init` failed in {directory}. See its error message above.")


def _build_project_files(*, uses_git: bool) -> dict[str, str]:
    """Return the text of each project file, by its path relative to the project."""
    # A wheel includes the template, and an editable install reads it from the checkout.
    template_root = PACKAGE_DIRECTORY / "template"
    if not template_root.is_dir():
        template_root = PACKAGE_DIRECTORY.parents[1]
    texts: dict[str, str] = {}
    for relative_path in _TEMPLATE_PATHS:
        texts |= _read_texts(template_root / relative_path, relative_path)

    stages = texts["dvc.yaml"].partition("stages:\n")[2]
    stages = _CODE_DEPENDENCIES_PATTERN.sub("data/version.txt", stages)
    # `version` runs every time, so the input stages can too, and then they detect added files.
    stages = stages.replace("always_changed: false", "always_changed: true")
    texts["dvc.yaml"] = _VERSION_STAGE + stages

    for name in ("dvc.yaml", "params.yaml"):
        for resource in map(Path, _RESOURCE_PATH_PATTERN.findall(texts[name])):
            texts |= _read_texts(PACKAGE_DIRECTORY / resource, f"resources/{resource.name}")
        texts[name] = _RESOURCE_PATH_PATTERN.sub(
            lambda match: f"resources/{Path(match[1]).name}", texts[name]
        )

    ignore_rules = texts[".gitignore"][texts[".gitignore"].index(_IGNORE_RULES_START) :]
    texts[".gitignore"] = ignore_rules + _NOTEBOOK_IGNORE_RULE
    texts[".dvc/.gitignore"] = "/config.local\n/tmp\n/cache\n"
    if not uses_git:
        texts[".dvc/config.local"] = "[core]\n    no_scm = true\n"
    return texts


def _read_texts(source: Path, destination: str) -> dict[str, str]:
    """Return the text of the file `source`, or of each file in it, by path under `destination`."""
    if source.is_file():
        return {destination: source.read_text("utf-8")}
    files = sorted(source.glob("[!.]*.*"))
    return {f"{destination}/{file.name}": file.read_text("utf-8") for file in files}


def _is_in_git_repository(directory: Path) -> bool:
    directory = directory.resolve()
    return any((path / ".git").exists() for path in (directory, *directory.parents))
