"""The registry of table contracts.

`python -m drivescape.storage.contracts.registry DIRECTORY` exports them as JSON.
"""

import sys
from pathlib import Path

from drivescape.storage.contracts import (
    drivers,
    horizon,
    lights,
    matching,
    road_kinds,
    roads,
    traces,
    trips,
    zone_experiments,
    zone_features,
    zone_samples,
    zones,
)
from drivescape.storage.files import write_json
from drivescape.storage.tables import Contract

# The keys are the subdirectories of schemas/. Two of them may have a table of the same name.
CONTRACTS_BY_DIRECTORY: dict[str, tuple[Contract, ...]] = {
    "drivers": (
        drivers.GRAPHS,
        drivers.EMBEDDINGS,
        drivers.DRIVER_SCORES,
        drivers.DRIVERS,
        drivers.HARSH_EVENTS,
        drivers.SPEEDING_EPISODES,
        drivers.SPEEDING,
        drivers.SPEEDS,
        drivers.RISKY_AREAS,
    ),
    "horizon": (horizon.TURN_COUNTS,),
    "lights": (lights.LIGHTS,),
    "matching": (
        matching.FIXES,
        matching.TRAVERSALS,
        matching.ROUTES,
    ),
    "roads": (
        roads.NODES,
        roads.LINKS,
        roads.RESTRICTIONS,
        roads.POIS,
        roads.ROAD_POINTS,
        roads.RAILWAYS,
        roads.CONDITIONAL_LIMITS,
    ),
    "sdl": (
        road_kinds.ROAD_KINDS,
        road_kinds.KINDS,
    ),
    "traces": (traces.TRACES,),
    "trips": (
        trips.ZONED_FIXES,
        trips.TIMED_TRAVERSALS,
        trips.TRIPS,
        trips.STOPS,
        trips.VISITS,
        trips.PASSAGES,
        trips.DAYS,
        trips.COVERAGE,
        trips.ROAD_SPEEDS,
        trips.STOP_PLACES,
    ),
    "zones": (
        zones.ZONES,
        zones.SAMPLE_ZONES,
        zone_samples.SAMPLES,
        zone_samples.SAMPLE_LINKS,
        zone_samples.VICINITIES,
        zone_samples.VICINITY_POIS,
        zone_features.SURROUNDINGS,
        zone_features.ENCOUNTERS,
        zone_experiments.LABELLED_SAMPLES,
        zone_experiments.POI_COUNTS,
        zone_experiments.FEATURES,
        zone_experiments.BELIEF_WEIGHTS,
        zone_experiments.PREDICTIONS,
        zone_experiments.SCORES,
    ),
}

CONTRACTS = {
    f"{directory}/{contract.name}": contract
    for directory, contracts in CONTRACTS_BY_DIRECTORY.items()
    for contract in contracts
}


def find_contracts(table_name: str) -> list[Contract]:
    """Return the contracts of all tables named `table_name`."""
    return [contract for contract in CONTRACTS.values() if contract.name == table_name]


if __name__ == "__main__":
    for key, contract in CONTRACTS.items():
        write_json(Path(sys.argv[1]) / f"{key}.json", contract.to_dict())
