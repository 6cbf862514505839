import numpy as np
import pytest

from drivescape.roads.pois.taxonomy import Taxonomy
from drivescape.storage.contracts.roads import ROAD_POINT_TYPES
from drivescape.zones.features.columns import POI_COLUMNS
from drivescape.zones.features.poi_attributes import (
    classify_subtypes,
    compute_poi_features,
    load_subtype_definitions,
)
from drivescape.zones.training.priors import load_priors
from map_builder import make_rectangle

CASES = [
    ({"amenity": "place_of_worship", "name": "Казанский собор"}, "cathedral"),
    ({"amenity": "place_of_worship", "name": "St Dominic"}, "place_of_worship"),
    ({"office": "diplomatic", "name": "Honorarkonsulat"}, "honorary_consul"),
    ({"office": "government", "name": "Ministério da Saúde"}, "seat_of_government"),
    ({"office": "government", "name": "Amtsgericht"}, "courthouse"),
    ({"office": "government", "name": "Courtney House"}, "public_office"),
    ({"office": "company", "name": "Ministry of Sound"}, "office"),
    ({"railway": "halt", "light_rail": "yes", "public_transport": "station"}, "light_rail_halt"),
    ({"railway": "halt", "tram": "yes", "public_transport": "stop_position"}, "tramway_halt"),
    ({"amenity": "fuel", "access": "private"}, "private_fuel"),
    ({"amenity": "fuel", "name": "Marine Drive Esso"}, "fuel"),
    ({"leisure": "water_park"}, "swimming_pool"),
    ({"amenity": "police", "name": "渋谷駅前交番"}, "police_post"),
    ({"amenity": "police", "name": "渋谷警察署"}, "police"),
    ({"amenity": "police", "name": "Campus Security"}, "police_post"),
    ({"amenity": "police", "name": "Post Oak Police", "police": "barracks"}, "police"),
    ({"office": "government", "name": "محكمة الاستئناف"}, "courthouse"),
    ({"office": "government", "name": "ศาลแพ่ง"}, "courthouse"),
    ({"office": "government", "name": "कार्यालय", "name__en": "District Court"}, "courthouse"),
    ({"office": "government", "name": "Court Street Office", "government": "tax"}, "public_office"),
    ({"office": "diplomatic", "name": "Consulate", "addr__floor": "14"}, "honorary_consul"),
    ({"building": "public", "name": "Parliament House"}, "seat_of_government"),
    ({"amenity": "arts_centre", "name": "Opera House"}, "opera_house"),
    ({"amenity": "place_of_worship", "religion": "muslim"}, "temple_or_mosque"),
    ({"amenity": "place_of_worship", "religion": "shinto", "wikipedia": "ja:x"}, "notable_temple"),
    ({"building": "yes", "wikipedia": "en:A tower"}, "landmark"),
    ({"amenity": "bus_station", "name": "客運轉運站"}, "bus_terminal"),
    ({"amenity": "bus_station", "name": "North Depot"}, "bus_depot"),
    ({"building": "warehouse"}, "logistics"),
    ({"landuse": "industrial", "industrial": "port"}, "port"),
]


def test_classify_subtypes_uses_tags_names_and_area(map_builder):
    map_builder.add_road((0, 0), (100, 0))
    for row, (tags, _) in enumerate(CASES):
        map_builder.add_node((500 * row, 10), **tags)
    map_builder.add_way(*make_rectangle(0, 50, 50, 50), shop="furniture")
    map_builder.add_way(*make_rectangle(0, 150, 10, 10), shop="furniture")
    pois = map_builder.build_map().pois.sort_by(
        [("osm_type", "ascending"), ("osm_id", "ascending")]
    )
    assert classify_subtypes(pois).to_pylist() == [
        *(subtype for _, subtype in CASES),
        "large_store",
        "home_shop",
    ]


def test_fame_ignores_translation_equal_to_name(map_builder):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.add_node(
        (0, 9), tourism="museum", name="A", name__ru="A", name__de="B", name__ja="C"
    )
    fame = compute_poi_features(map_builder.build_map().pois)[0, POI_COLUMNS.fame]
    assert fame == pytest.approx(np.log(1 + 2))


def test_yaml_files_reference_only_defined_subtypes():
    definitions = load_subtype_definitions()
    referenced_names = load_priors().subtypes.union(*definitions.groups.values())
    referenced_names = referenced_names.union(
        *(rule.parents for rule in definitions.subtypes.values())
    )
    assert referenced_names <= {
        "*",
        *ROAD_POINT_TYPES,
        *Taxonomy.load().categories,
        *definitions.subtypes,
    }
