"""Measure how often a POI's access link is the street in its address.

The map is built twice: with the geometric rules only, and with the address rule as well.

    python benchmarks/access_links.py A.osm.pbf B.osm.pbf
"""

import sys
from pathlib import Path

import pyarrow.compute as pc

from drivescape import RoadMap
from drivescape.roads.pois.names import normalise_street_names
from drivescape.roads.pois.taxonomy import PoiSettings


def measure_address_agreement(extract: Path, *, use_addresses: bool) -> tuple[int, float]:
    """Return the count of POIs with `addr:street`, and the fraction whose link has that name."""
    roads = RoadMap.from_osm(extract, settings=PoiSettings(use_addresses=use_addresses))
    street_names = pc.map_lookup(roads.pois["tags"], "addr:street", "first").combine_chunks()
    link_names = roads.links["name"].take(roads.pois["link_id"]).combine_chunks()
    is_match = pc.equal(normalise_street_names(street_names), normalise_street_names(link_names))
    is_match = is_match.filter(street_names.is_valid())
    return len(is_match), pc.mean(is_match).as_py()


def main() -> None:
    print("| Map | POIs with an address | Addresses hidden | Addresses used |")
    print("| --- | --- | --- | --- |")
    for extract in map(Path, sys.argv[1:]):
        poi_count, geometric_fraction = measure_address_agreement(extract, use_addresses=False)
        _, address_fraction = measure_address_agreement(extract, use_addresses=True)
        region = extract.name.partition(".")[0]
        print(f"| {region} | {poi_count} | {geometric_fraction:.0%} | {address_fraction:.0%} |")


if __name__ == "__main__":
    main()
