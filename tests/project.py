"""A copy of the repository in which DVC runs, with a record of the files that each stage uses."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from simulated_signals import write_clip

ROOT = Path(__file__).parents[1]
SMALL_SEARCHES = {
    "fuzzy": {"population": 4, "rule_generations": 2, "tuning_generations": 2},
    "svm": {"c_exponents": [0, 2], "gamma_exponents": [-1]},
    "mlp": {"widths": [3, 5], "search_epochs": 5, "epochs": 5},
}
SHORT_PTARL_TRAINING = {"steps": 5}

_RECORDING_COMMAND = f"""#!{sys.executable}
import json, os, sys, traceback
from drivescape.cli import main
from drivescape.core import settings

if __name__ == "__main__":
    opened = set()

    def record_open(event, details):
        # Computing a fingerprint reads files that the stage does not execute.
        if event == "open" and "drivescape" in str(details[0]):
            callers = {{frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe())}}
            if "compute_code_fingerprint" not in callers:
                opened.add(str(details[0]))

    sections, read_section = [], settings._read_section

    def record_section(params, section):
        sections.append(section)
        return read_section(params, section)

    settings._read_section = record_section
    sys.addaudithook(record_open)
    try:
        main()
    finally:
        loaded = [m for name, m in sys.modules.items() if name.startswith("drivescape.")]
        files = [m.__file__ for m in loaded]
        package = os.path.dirname(sys.modules["drivescape"].__file__)
        files += [f for f in opened if f.startswith(package) and ".py" not in os.path.basename(f)]
        with open(os.environ["COMMAND_LOG"], "a") as log:
            call = {{"arguments": sys.argv[1:], "files": files, "sections": sections}}
            print(json.dumps(call), file=log)
"""


class Project:
    def __init__(self, directory):
        self.directory = directory / "project"
        self.log = directory / "commands.jsonl"
        self.sections_read = {}
        for name in ("pipeline", "data/labels"):
            shutil.copytree(ROOT / name, self.directory / name)
        for name in (".dvc", "data/places"):
            (self.directory / name).mkdir()
        for name in (
            "dvc.yaml",
            "params.yaml",
            ".dvcignore",
            ".gitignore",
            ".dvc/config",
            ".dvc/.gitignore",
            "constraints.txt",
            "data/places/README.md",
            "data/speed_limits.yaml",
        ):
            shutil.copy(ROOT / name, self.directory / name)
        subprocess.run(["git", "init", "--quiet"], cwd=self.directory, check=True)
        (directory / "bin").mkdir()
        (directory / "bin" / "drivescape").write_text(_RECORDING_COMMAND)
        (directory / "bin" / "drivescape").chmod(0o755)
        path = os.pathsep.join([str(directory / "bin"), os.environ["PATH"]])
        self.environment = os.environ | {
            "PATH": path,
            "COMMAND_LOG": str(self.log),
            "LOKY_MAX_CPU_COUNT": "1",  # starting workers takes longer than the small searches
        }

    def run_every_stage(self):
        write_clip(self.directory / "train", [0])
        write_clip(self.directory / "test", [4])
        clips = {"train": "train", "test": "test"}  # relative, so that a copy is up to date
        self.update_params(train=SMALL_SEARCHES, lights={"datasets": {"simulated": clips}})
        self.update_params(kinds_regions=["helsinki"], drivers={"ptarl": SHORT_PTARL_TRAINING})
        return self.reproduce_stages()

    def update_params(self, **sections):
        """Merge `sections` into params.yaml, one level deep."""
        path = self.directory / "params.yaml"
        params = yaml.safe_load(path.read_text())
        for name, value in sections.items():
            params[name] = params[name] | value if isinstance(value, dict) else value
        path.write_text(yaml.safe_dump(params))

    def run_dvc(self, *arguments):
        command = [sys.executable, "-m", "dvc", *arguments]
        process = subprocess.run(
            command,
            cwd=self.directory,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    def reproduce_stages(self, *arguments):
        """Run `dvc repro`. Return the package files that each executed stage used, by stage."""
        self.log.write_text("")
        self.run_dvc("repro", "--no-run-cache", *arguments)
        locked = yaml.safe_load((self.directory / "dvc.lock").read_text())["stages"]
        stage_by_command = {
            "".join(s["cmd"].replace('"', "").split()): name for name, s in locked.items()
        }
        calls = {
            stage_by_command["drivescape" + "".join(call["arguments"]).replace(" ", "")]: call
            for call in map(json.loads, self.log.read_text().splitlines())
        }
        self.sections_read |= {name: set(call["sections"]) for name, call in calls.items()}
        return {
            name: {file[file.rindex("pipeline/drivescape") :] for file in call["files"]}
            for name, call in calls.items()
        }


def list_code_dependencies(used_files):
    """Return the packages that dvc.yaml must list for a stage that used `used_files`."""
    return {"/".join(Path(file).parts[:3]) for file in used_files}


def run_git(directory, *arguments):
    """Return Git's standard output. A failure raises."""
    command = ["git", *map(str, arguments)]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout
