"""`dvc repro` with real DVC, on small searches. The tests share one project and run in order."""

import json
import shutil
import subprocess

import nbformat
import pandas as pd
import pytest
import yaml
from nbclient import NotebookClient

import manual
import markers
from drivescape.drivers.embed import baselines, ptarl
from project import (
    ROOT,
    SHORT_PTARL_TRAINING,
    SMALL_SEARCHES,
    Project,
    list_code_dependencies,
    run_git,
)


def read_stages():
    content = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
    return {name: stage.get("do", stage) for name, stage in content.items()}


def get_stage_names(executed_stages):
    return {stage.partition("@")[0] for stage in executed_stages}


def read_metrics(project):
    return json.loads((project.directory / "data/reports/metrics.json").read_text())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pipeline"))
    markers.write_pois(project.directory / "data/places/licensed.csv")
    project.first_run = project.run_every_stage()
    return project


def test_first_run_writes_report_and_second_run_executes_no_stage(project):
    engines = read_metrics(project)["engines"]
    assert {"fis-bell", "svm-rbf", "mlp-unified"} <= engines.keys()
    assert all(0 <= scores["macro_f1"] <= 1 for scores in engines.values())
    assert "motor_service_area" in (project.directory / "data/reports/index.html").read_text(
        "utf-8"
    )
    (project.directory / "pipeline/drivescape/zones/engines/__pycache__").mkdir(exist_ok=True)
    (project.directory / "pipeline/drivescape/zones/engines/__pycache__/kernel.nbi").touch()
    assert project.reproduce_stages() == {}


def test_summary_counts_simulated_trips_and_stops(project):
    data = project.directory / "data"
    by_day = json.loads((data / "simulated/simulation.truth").read_text())["daytime_stops"]
    days = pd.read_parquet(data / "summary/days.parquet")
    assert (days.vehicle.nunique(), days.trips.sum()) == (24, 2 * len(by_day))
    assert days.stops.sum() == len(by_day) + 24 * 5
    assert "near_school" in set(pd.read_parquet(data / "annotated/visits.parquet").zone)


def test_stage_deps_equal_imported_packages_and_constraints(project):
    assert get_stage_names(project.first_run) == read_stages().keys()
    declared_deps = {name: stage["deps"] for name, stage in read_stages().items()}
    expected = {
        name.partition("@")[0]: list_code_dependencies(used_files)
        for name, used_files in project.first_run.items()
    }
    mismatches = {
        name: expected[name] ^ {dep for dep in deps if dep.startswith("pipeline/")}
        for name, deps in declared_deps.items()
    }
    assert not any(mismatches.values()), f"missing or unused deps: {mismatches}"
    assert all("constraints.txt" in deps for deps in declared_deps.values())


def test_stage_params_include_every_section_read(project):
    assert project.sections_read["drivers"] == {"drivers", "drives", "match", "zones"}
    for name, sections in project.sections_read.items():
        assert sections <= set(read_stages()[name.partition("@")[0]].get("params", [])), name


def test_gitattributes_disable_line_ending_conversion(tmp_path):
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    (tmp_path / "module.py").write_bytes(b"a\nb\n")
    for command in ("init -q", "add .", "checkout-index -a --prefix=windows/"):
        git = ["git", "-c", "core.autocrlf=true", *command.split()]
        subprocess.run(git, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "windows/module.py").read_bytes() == b"a\nb\n"


def test_dvc_displays_metrics_and_plots(project):
    assert "engines.mlp-unified.macro_f1" in project.run_dvc("metrics", "show")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in ("add .", "commit -qm first"):
        subprocess.run([*git, *command.split()], cwd=project.directory, check=True)
    assert "macro_f1" in project.run_dvc("exp", "show", "--csv").splitlines()[0]
    project.run_dvc("plots", "show")
    page = (project.directory / "dvc_plots/index.html").read_text("utf-8")
    assert all(text in page for text in ("svm-rbf", "log10_gamma", "first_width"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("notebooks/*.ipynb")))
def test_notebook_runs_on_pipeline_outputs(project, name):
    notebook = nbformat.read(ROOT / "notebooks" / name, as_version=4)
    (project.directory / "notebooks").mkdir(exist_ok=True)
    NotebookClient(notebook).execute(cwd=project.directory / "notebooks")
    assert all(cell.outputs for cell in notebook.cells if cell.cell_type == "code")


@pytest.fixture(scope="module")
def examples(project, tmp_path_factory):
    directory = shutil.copytree(project.directory, tmp_path_factory.mktemp("manual") / "project")
    manual.write_example_files(directory)
    return directory


@pytest.fixture
def short_training(monkeypatch):
    """Shorten the training in this process, since the manual's examples use default settings."""
    minimise_loss = ptarl.minimise_loss

    def minimise_loss_briefly(network, compute_batch_loss, settings):
        minimise_loss(network, compute_batch_loss, settings.model_copy(update=SHORT_PTARL_TRAINING))

    for module in (baselines, ptarl):
        monkeypatch.setattr(module, "minimise_loss", minimise_loss_briefly)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize(
    "page", [page for page in manual.PAGES if manual.find_code_blocks(page, "sh|python")]
)
def test_manual_code_blocks_run(project, examples, page, tmp_path):
    manual.run_page(page, shutil.copytree(examples, tmp_path / "project"), project.environment)


def test_parameter_change_reruns_only_downstream_stages(project):
    project.update_params(
        train={"engines": ["svm-linear", "fis-gaussian"]}, vicinity={"min_length_m": 120}
    )
    assert get_stage_names(project.reproduce_stages("evaluate")) == {
        "vicinity",
        "features",
        "train",
        "evaluate",
    }


def test_package_change_reruns_only_dependent_stages(project):
    project.reproduce_stages("fit")
    with (project.directory / "pipeline/drivescape/simulation/drives.py").open("a") as module:
        module.write("# changed\n")
    assert get_stage_names(project.reproduce_stages()) == {"simulate", "drive_inputs"}


def test_git_and_dvc_publish_no_driver_position_or_licensed_poi(project, tmp_path):
    directory = project.directory
    logs = "telematics/May 2024"
    dvc_remote = tmp_path / "dvc-remote"
    git_remote = tmp_path / "git-remote"
    run_git(tmp_path, "init", git_remote)
    run_git(directory, "config", "user.name", "Test")
    run_git(directory, "config", "user.email", "test@example.invalid")
    run_git(directory, "remote", "add", "origin", git_remote)
    project.run_dvc("remote", "add", "--default", "storage", str(dvc_remote))
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-m", "Add the remote")

    markers.write_log(directory / logs / "van.csv", directory / "data/simulated/traces.parquet")
    project.update_params(drives={"folder": logs})
    project.run_dvc("exp", "run", "--name", "own-logs")
    project.run_dvc("exp", "push", "--run-cache", "origin", "own-logs")
    project.run_dvc("push", "--run-cache", "--all-commits")

    assert markers.find_markers(directory / "data") == markers.MARKERS.keys()
    assert len(list(dvc_remote.glob("files/md5/*/*"))) > 10
    assert markers.find_markers(dvc_remote) == set()
    (experiment,) = run_git(git_remote, "for-each-ref", "--format=%(objectname)").split()
    run_git(git_remote, "checkout", experiment)
    run_git(directory, "add", "--all")
    run_git(directory, "checkout-index", "--all", f"--prefix={tmp_path / 'staged'}/")
    for checkout in (git_remote, tmp_path / "staged"):
        assert f"folder: {logs}" in (checkout / "params.yaml").read_text()
        shutil.rmtree(checkout / "pipeline")  # the pages' templates
        assert markers.find_markers(checkout) == set()


def test_metrics_after_region_change_equal_those_of_fresh_clone(
    project, helsinki_extract, map_builder, tmp_path
):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.add_node((50, 10), shop="bakery")
    catalogue = {
        "finland/old town": {"path": str(helsinki_extract)},
        "hamlet": {"path": str(map_builder.write_extract())},
    }
    label_lines = (ROOT / "data/labels/helsinki.csv").read_text("utf-8").splitlines()[:60]
    (project.directory / "data/places/licensed.csv").unlink()
    before = read_metrics(project)
    fresh = Project(tmp_path)
    for clone in (project, fresh):
        (clone.directory / "data/labels/finland-old town.csv").write_text(
            "\n".join(label_lines), "utf-8"
        )
        clone.update_params(
            regions=["finland/old town", "hamlet"], extract={"catalogue": catalogue}
        )
        clone.update_params(train=SMALL_SEARCHES | {"engines": ["svm-linear", "fis-gaussian"]})
        clone.update_params(vicinity={"min_length_m": 120})
        clone.reproduce_stages("evaluate")
    assert read_metrics(project) == read_metrics(fresh) != before
    assert read_metrics(fresh)["samples"]["train"] > 30
    assert "samples.train" in project.run_dvc("metrics", "diff")
    # A region with no labels still gets its map and POIs.
    assert (
        json.loads((fresh.directory / "data/map/hamlet/quality.json").read_text())["pois"]["count"]
        == 1
    )
