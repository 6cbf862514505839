"""The `simulate` command."""

from typing import Annotated

from typer import Option, echo

from drivescape.cli.options import MapPath, OutputDirectory, ParamsFile
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.simulation.fleet import FleetSettings, simulate_fleet
lazy from drivescape.simulation.stored_fleet import check_output_directory
lazy from drivescape.storage.provenance import Provenance


def write_simulated_fleet(
    map_path: MapPath,
    output_directory: OutputDirectory,
    driver_count: Annotated[int | None, Option("--drivers", help="Number of drivers.")] = None,
    interval_s: Annotated[
        int | None, Option("--interval-s", help="Sampling interval, in seconds.")
    ] = None,
    seed: Annotated[
        int | None, Option("--seed", help="Random seed for routes, driving styles and GPS errors.")
    ] = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Simulate a fleet with known driving styles and one high-risk junction.

    Example: drivescape simulate --map data/map/helsinki --out simulated
    """
    settings = FleetSettings.load(
        params_file, drivers=driver_count, interval_s=interval_s, seed=seed
    )
    check_output_directory(output_directory)  # before the simulation, which may take minutes
    roads = RoadMap.load(map_path, pois=False)
    fleet = simulate_fleet(roads, settings)
    fleet.save(output_directory)
    echo(
        f"Simulated {len(fleet.traces):,} fixes of {settings.drivers} drivers into "
        f"{output_directory}."
    )
    return Provenance.from_inputs([roads.record], settings=[settings], is_simulated=True)
