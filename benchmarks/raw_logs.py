"""Compare route mismatch on logs with simulated logger faults, and print a Markdown table.

    python benchmarks/raw_logs.py MATCHING_DATA A.osm.pbf --referee DIR --python PYTHON --work DIR

The harness of matching.py injects frozen positions, cached fixes, multipath and hours of parking.
The oracle is Drivescape on the same logs without the faulty rows.
"""

import argparse
from pathlib import Path

from drivescape import RoadMap, match
from matching import (
    PEERS,
    REAL_DRIVE_OPTIONS,
    EvaluationHarness,
    Row,
    add_referee_arguments,
    average_mismatch_percent,
    list_real_drives,
    print_header,
    print_row,
)

INTERVALS_S = (1, 10, 30)
FAULTS = ("frozen", "stale", "burst", "parked")


def evaluate_matchers(
    referee: EvaluationHarness,
    extract: Path,
    clean_case: Path,
    fault_options: list[str],
    peers: list[str],
    *,
    is_real: bool,
) -> dict[str, Row]:
    """Inject faults into `clean_case`, and return the metrics of each matcher and the oracle."""
    faulty_case = referee.work_directory / f"raw-{clean_case.name}{''.join(fault_options)}"
    referee.run_script("spoil.py", clean_case, faulty_case, *fault_options)
    roads = RoadMap.from_osm(extract, pois=False)
    metrics = {
        name: referee.score_result(match(case / "traces.csv", roads), case)
        for name, case in {"Drivescape": faulty_case, "Oracle": faulty_case / "oracle"}.items()
    }
    for name in peers:
        options = REAL_DRIVE_OPTIONS.get(name, []) if is_real else []
        if name == "fastmm":  # by default it would size its path table from the injected jumps
            options = [*(options or ["--set"]), "table_metres=1500"]
        metrics[name] = referee.evaluate_peer(name, extract, faulty_case, 5, *options)
    return metrics


def benchmark_data_set(
    referee: EvaluationHarness,
    name: str,
    cases: list[tuple[Path, Path]],
    options: argparse.Namespace,
    *,
    is_real: bool,
) -> None:
    """Print a row for each interval. `cases` has the extract and directory of each clean case."""
    for interval_s in INTERVALS_S:
        results = []
        for seed, (extract, case) in enumerate(cases, options.seed):
            faults = [f"--interval={interval_s}", f"--seed={seed}", "--faults", *options.faults]
            results.append(
                evaluate_matchers(referee, extract, case, faults, options.peers, is_real=is_real)
            )
        drivescape, oracle, *peers = (
            average_mismatch_percent([result[matcher] for result in results])
            for matcher in results[0]
        )
        target = 1.25 * oracle + 0.5
        cells = (f"{value:.1f}" for value in (drivescape, oracle, target, *peers))
        print_row(Path(name).name.partition(".")[0], f"{interval_s} s", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("extracts", type=Path, nargs="*")
    add_referee_arguments(parser)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--peers", nargs="*", default=list(PEERS))
    parser.add_argument("--only", nargs="+", help="names of the data sets to run")
    options = parser.parse_args()
    referee = EvaluationHarness(options.referee, options.python, options.work)
    real_drives = list_real_drives(options.data)
    print_header("Drives", "Interval", "Drivescape", "Oracle", "Target", *options.peers)
    for name in options.only or [*map(str, options.extracts), *real_drives]:
        if name in real_drives:
            cases = [(drive.extract, referee.import_drive(drive, 1)) for drive in real_drives[name]]
        else:
            extract = Path(name)
            cases = [(extract, referee.simulate_drives(extract, 1, 5, options.seed, trip_count=60))]
        benchmark_data_set(referee, name, cases, options, is_real=name in real_drives)


if __name__ == "__main__":
    main()
