"""The zone model's feature columns, and the contracts of the tables that hold them."""

import pyarrow as pa

from drivescape.storage.tables import Column, Contract

SEARCH_RADIUS_M = 130.0

# Features of a POI that do not depend on the road.
POI_FEATURES = {
    "unnamed": "1 if the POI has no name.",
    "has_article": "1 if the POI has a Wikidata item or a Wikipedia article.",
    "fame": "log(1 + the number of major languages in which the POI has a different name).",
    "is_attraction": "1 if the POI is tagged as an attraction, in any category.",
    "is_area": "1 if the POI has a footprint.",
    "size": "log(1 + footprint area / 1000 m2), with the area capped at 5 hectares.",
    "has_brand": "1 if the POI belongs to a chain.",
    "is_listed": "1 if the POI is listed as heritage.",
    "thinness": "Map incompleteness: log(expected / mapped shops) within about 2 km, at least 0.",
    "stands_in": "thinness for a proxy of shops (an eatery, a bank or retail land); otherwise 0.",
}

# Features of a POI-window pair: the POI's position relative to a window of road.
PAIR_FEATURES = {
    "distance_m": "Distance from the window to the POI's footprint, point or nearest entrance.",
    "crowded_m": "distance_m * max(places_400m - 3.5, -1): distance weighted by POI density.",
    "setback_m": "distance_m minus the POI's distance from its nearest street, at least 0.",
    "door_m": "Distance to the POI's nearest mapped entrance minus distance_m; 0 if it has none.",
    "access_m": "Distance from the window to the POI's access point, capped at 100 m.",
    "overshoot_m": "Distance by which the POI is beyond an end of the window.",
    "at_end": "1 if the POI is beside an end of the window, falling to 0 at 40 m from that end.",
    "frontage": "Fraction of the window that is within 35 m of the POI.",
    "on_access_link": "1 if the window passes the POI's access point or its service road.",
    "on_its_street": "1 if the window has the street name of the POI's address.",
    "on_other_street": "1 if the POI has an address, and the address names another street.",
    "cut_off": "1 if the window passes the POI in a tunnel, or on a motorway with no access to it.",
    "middle_m": "Distance from the window's midpoint to the POI, minus distance_m.",
    "extent": "log(1 + POI radius / 20 m), with the radius capped at 200 m.",
    "inside": "1 if the window enters the POI's footprint.",
    "side_road": "1 if the POI is within 45 m of a main road, and is passed on a minor road.",
    "service_m": "distance_m if the window passes the POI on a service road; otherwise 0.",
    "on_its_site": "1 if the window passes the POI on a service road that leads to it.",
    "at_its_back": "1 if the POI faces a street, and is passed on an unrelated service road.",
    "small_setback_m": "setback_m for a POI under 30 m across, which has one frontage; else 0.",
    "thin_m": "distance_m * the road's thinness, since a nearby shop suggests unmapped ones.",
}

DENSITY_GROUPS = (
    *("shops", "sights", "hotels", "food", "everyday", "places", "fame"),
    *("stand_ins", "walking", "industry", "signals"),
)
DENSITY_RADII_M = (150.0, 400.0, 1200.0)


def format_density_name(group: str, radius_m: float) -> str:
    """Return the name of the window feature for the density of `group` within `radius_m`."""
    return f"{group}_{radius_m:.0f}m"


# Features of a window of road and its neighbourhood.
WINDOW_FEATURES = {
    "shortness": "log(200 m / window length), with the length clipped to 50 to 250 m.",
    "motorway": "Fraction of the window with motorway rules.",
    "tunnel": "Fraction of the window in a tunnel.",
    "bridge": "Fraction of the window on a bridge.",
    "main_road": "Fraction of the window of class tertiary or higher.",
    "service_road": "Fraction of the window on service roads.",
    "slow_street": "Fraction of the window on living streets and pedestrian streets.",
    "major_road": "Fraction of the window of class secondary or higher.",
    "parking_aisle": "Fraction of the window on parking aisles.",
    "alley": "Fraction of the window on alleys and private roads.",
    "off_road": "1 for a position that is not on a road.",
    "run": "log(1 + distance-weighted count of storefronts along the street, 400 m each way).",
    "run_both_ways": "As run, but counted only in the direction that has fewer storefronts.",
    "run_signals": "As run, but for traffic signals and crossings.",
    "thinness": "Map incompleteness: log(expected / mapped shops) within about 2 km, at least 0.",
    "thin_run": "thinness * run, since nearby storefronts matter more on an incomplete map.",
    "thin_run_both_ways": "thinness * run_both_ways.",
    "thin_run_signals": "thinness * run_signals.",
    "thin_main_road": "thinness * main_road.",
} | {
    format_density_name(group, radius_m): (
        f"log(1 + distance-weighted count of the group '{group}' within {radius_m:.0f} m)."
    )
    for radius_m in DENSITY_RADII_M
    for group in DENSITY_GROUPS
}


_SAMPLE_ID = Column("sample_id", pa.string(), "The road section's id in its label file.")
_REGION_NOTE = "region, after `drivescape features` has pooled the regions."


def _make_float_columns(descriptions: dict[str, str]) -> list[Column]:
    return [Column(name, pa.float64(), description) for name, description in descriptions.items()]


SURROUNDINGS = Contract(
    "surroundings",
    "One row for each matched road section: the features of its window and its neighbourhood.",
    (_SAMPLE_ID, *_make_float_columns(WINDOW_FEATURES)),
    _REGION_NOTE,
)

ENCOUNTERS = Contract(
    "encounters",
    f"One row for each POI within {SEARCH_RADIUS_M:.0f} m of a matched road section's window.",
    (
        _SAMPLE_ID,
        Column("osm_type", pa.string(), "node, way or relation."),
        Column("osm_id", pa.int64(), "The POI's id in OpenStreetMap."),
        Column("category", pa.string(), "The POI's category in the taxonomy."),
        Column("kind", pa.string(), "The POI's subtype, such as honorary_consul, or its category."),
        *_make_float_columns(POI_FEATURES | PAIR_FEATURES),
    ),
    _REGION_NOTE,
)
