"""Rules that dvc.yaml and params.yaml must satisfy, checked on the stages as DVC resolves them."""

import shutil
from pathlib import Path

import pytest
import yaml
from dvc.repo import Repo

from project import ROOT

PARAMS = yaml.safe_load((ROOT / "params.yaml").read_text())
DEFAULT_INPUTS = [
    PARAMS["map"]["speed_limits"],
    PARAMS["pois"]["taxonomy"],
    PARAMS["pois"]["places"],
    PARAMS["samples"]["folder"],
    PARAMS["zones"]["model"],
    PARAMS["drives"]["folder"],
    PARAMS["annotate"]["geofences"],
]
# data/fleet is the default `drives.folder` of earlier projects.
DOCUMENTED_INPUTS = ["logs", "maps", "resources", "data/fleet"]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Each output of the default pipeline, by its path."""
    directory = tmp_path_factory.mktemp("definition")
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(ROOT / name, directory)
    with Repo.init(str(directory), no_scm=True) as repository:
        return {Path(output.def_path): output for output in repository.index.outs}


@pytest.mark.parametrize("input_path", [*DEFAULT_INPUTS, *DOCUMENTED_INPUTS])
def test_dvc_deletes_nothing_in_an_input_directory(outputs, input_path):
    assert Path("data/map/helsinki") in outputs
    for path, output in outputs.items():
        assert not Path(input_path).is_relative_to(path)
        if path.is_relative_to(input_path):
            # `dvc repro` deletes what does not persist, and `dvc checkout` replaces what is cached.
            assert (output.persist, output.use_cache) == (True, False), path


def test_default_pipeline_runs_no_patented_method(outputs):
    dependencies = {dep.def_path for output in outputs.values() for dep in output.stage.deps}
    assert "pipeline/drivescape/zones" in dependencies
    assert "pipeline/drivescape/sdl" not in dependencies
