"""The surveyed cities: for each, its extract, its sources and the rules applied to them."""

import json

import geopandas
import pandas as pd
import shapely

from surveys.files import SurveyFiles, to_points
from surveys.rules import City

SAN_FRANCISCO_EXTRACT = "real/san-francisco/map.osm.pbf"
SAN_FRANCISCO_PLACES = "real/san-francisco/overture_places.parquet"


def load_washington(files: SurveyFiles) -> City:
    def read_inventories(*names: str) -> geopandas.GeoSeries:
        return files.read_layers(*(f"washington/{name}.geojson" for name in names))

    def read_shared(name: str) -> geopandas.GeoSeries:
        return files.read_layers(f"real/washington/{name}.parquet")

    city = City("Washington", files.load_map("washington", "real/washington/map.osm.pbf"))
    city.restrict_to(city.is_within(read_inventories("zoning-regulations-of-2016"), 20))
    land = files.read_layer("real/washington/land_use.parquet")
    is_commercial = land["land_use"].isin(["C", "MU"])
    commercial = land[is_commercial]
    is_main_street = city.is_within(read_shared("main_streets"), 15)
    is_main_street &= city.is_within(commercial, 30)
    city.add_zoning("main streets", is_main_street, land[~is_commercial], commercial, train=True)

    source = "inventories"
    sights = pd.concat(
        [read_shared("museums"), read_inventories("tour-bus-drop-off-pick-up-locations")]
    )
    # The inventories list fewer kinds of place than Overture, so the cluster's radius is larger.
    visited = pd.concat([sights, read_inventories("hotel-locations", "memorials-in-dc")])
    is_positive = city.is_within(sights, 100) & (city.count_within(visited, 400) >= 8)
    city.add_survey("tourist_zone", source, is_positive, ~city.is_within(visited, 250), train=True)
    railway_stations = read_inventories("marc-train-stops", "vre-stations")
    stations = pd.concat([read_shared("metro_entrances"), railway_stations])
    city.add_sites("public_station", source, stations, train=True)
    city.add_sites("motor_service_area", source, read_shared("fuel_stations"), train=True)
    guarded = read_inventories("embassies", "police-stations")
    federal = read_inventories(
        "gsa-federal-locations", "military-bases", "architect-of-the-capitol"
    )
    city.add_sites("security_zone", source, guarded, federal, train=True)
    return city


def load_san_francisco(files: SurveyFiles) -> City:
    roads = files.load_map("san-francisco", SAN_FRANCISCO_EXTRACT)
    city = City("San Francisco", roads, labelled_regions=("san-francisco-downtown",))
    city.restrict_to_box(-122.52, 37.708, -122.36, 37.812)
    places = files.read_layer(SAN_FRANCISCO_PLACES)
    city.add_overture(places, places["categories"].str.get("primary"))
    districts = pd.read_csv(files.get_path("san-francisco/zoning-district.csv"))
    shapes = geopandas.GeoSeries.from_wkt(districts["the_geom"])
    is_retail = districts["zoning"].str.match("NCD|NCT-[A-Z23]|NC-[23S]|C-3-R|CVR|CCB|CRNC")
    residential = shapes[districts["gen"] == "Residential"]
    commercial = shapes[districts["gen"].isin(["Commercial", "Mixed Use", "Mixed"])]
    is_positive = city.is_within(shapes[is_retail], 15)
    city.add_zoning("zoning", is_positive, residential, commercial, train=True)
    return city


def load_berkeley(files: SurveyFiles) -> City:
    city = City("Berkeley", files.load_map("berkeley", "berkeley/map.osm"), area="San Francisco")
    districts = files.read_layer("berkeley/zoning.geojson")
    codes = districts["ZONECLASS"]
    commercial = districts[codes.str.startswith("C-")]
    # C-W is the industrial west of the city.
    is_positive = city.is_within(commercial[commercial["ZONECLASS"] != "C-W"], 15)
    residential = districts[codes.str.startswith("R-")]
    city.add_zoning("zoning", is_positive, residential, commercial, train=False)
    return city


def load_seattle(files: SurveyFiles) -> City:
    city = City("Seattle", files.load_map("seattle", "seattle/map.osm.gz"))
    districts = files.read_layer("seattle/zoning.geojson")
    is_positive = city.is_within(districts[districts["PEDESTRIAN"].notna()], 0)
    residential = districts[districts["ZONELUT"].str.match("LR|SF|MR")]
    commercial = districts[districts["ZONELUT"].str.match("NC|C|D|SM")]
    city.add_zoning("zoning", is_positive, residential, commercial, train=False)
    _add_storefront_index(city, files.read_layer("seattle/storefronts.geojson"))
    return city


def load_portland(files: SurveyFiles) -> City:
    city = City("Portland", files.load_map("portland", "real/portland/map.osm.pbf"))
    _add_storefront_index(city, files.read_layer("portland/storefronts.geojson"))
    return city


def _add_storefront_index(city: City, storefronts: geopandas.GeoDataFrame) -> None:
    major_group = storefronts["SIC"] // 100  # 52 to 59 is retail trade, and 58 is eating places
    shops = storefronts[(major_group < 60) & (major_group != 58)]
    city.add_storefronts("directory", shops, storefronts, train=False)


def load_central_london(files: SurveyFiles) -> City:
    roads = files.load_map("london-center", "osm/london-center.osm.pbf")
    city = City("Central London", roads, area="London", labelled_regions=("london-center",))
    city.restrict_to_box(-0.1175, 51.5094, -0.0926, 51.524)
    places = files.read_layer("london/overture_london.parquet")
    city.add_overture(places, places["categories"].str.get("primary"))
    return city


def load_camden(files: SurveyFiles) -> City:
    city = City("Camden", files.load_map("camden", "london/camden.osm.pbf"), area="London")
    # The high street boundaries do not cover the centre of London.
    city.restrict_to_box(-1, 51.53, 1, 52)
    streets = files.read_layer("london/GLA_High_Street_boundaries.gpkg")
    is_negative = ~city.is_within(streets, 100)
    city.add_survey(
        "shopping_zone", "high streets", city.is_within(streets, 0), is_negative, train=True
    )
    _add_british_registers(city, files, "london/490Stops.csv")
    return city


def load_bristol(files: SurveyFiles) -> City:
    roads = files.load_map("bristol", "bristol/map.osm.pbf")
    city = City("Bristol", roads, labelled_regions=("newport-wales",))
    register = json.loads(files.get_path("bristol/FHRS855en-GB.json").read_bytes())
    rows = pd.json_normalize(register["FHRSEstablishment"]["EstablishmentCollection"])
    businesses = to_points(rows, "Geocode.Longitude", "Geocode.Latitude")
    _restrict_to_hull(city, businesses)
    premises = businesses[businesses["BusinessType"].str.match("Restaurant|Retailers|Takeaway|Pub")]
    city.add_storefronts("food register", premises, premises, train=True)
    _add_british_registers(city, files, "bristol/010Stops.csv")
    return city


def _add_british_registers(city: City, files: SurveyFiles, stops_name: str) -> None:
    stops = pd.read_csv(files.get_path(stops_name), low_memory=False).query("Status == 'active'")
    stops = to_points(stops, "Longitude", "Latitude")
    entrances = stops[stops["StopType"].isin(["RSE", "TMU", "BCS"])]  # rail, metro and bus stations
    ferry_stops = stops[stops["StopType"] == "FTD"]
    city.add_sites("public_station", "NaPTAN", entrances, ferry_stops, train=False)
    forecourts = pd.read_csv(files.get_path("london/fuel_finder.csv"), low_memory=False)
    prefix = "forecourts.location"
    forecourts = to_points(forecourts, f"{prefix}.longitude", f"{prefix}.latitude")
    city.add_sites("motor_service_area", "Fuel Finder", forecourts, train=False)


def load_isle_of_man(files: SurveyFiles) -> City:
    roads = files.load_map("isle-of-man", "osm/isle-of-man.osm.pbf")
    city = City("Isle of Man", roads, labelled_regions=("isle-of-man",))
    places = files.read_layer("isle-of-man/overture-places.geojson")
    city.add_overture(places, places["category"])
    return city


def load_las_palmas(files: SurveyFiles) -> City:
    roads = files.load_map("las-palmas", "osm/las-palmas.osm.pbf")
    city = City("Las Palmas", roads, labelled_regions=("las-palmas",))
    rows = pd.read_csv(files.get_path("las-palmas/preciosEESS_es.csv"), header=1)
    stations = to_points(rows, "Longitud", "Latitud")
    city.add_sites("motor_service_area", "fuel register", stations, train=False)
    return city


def load_chennai(files: SurveyFiles) -> City:
    city = City("Chennai", files.load_map("chennai", "chennai/map.geojson.xz"))
    city.restrict_to_box(80.203, 13.064, 80.283, 13.11)
    places = to_points(
        pd.read_parquet(files.get_path("chennai/overture_places.parquet")), "lon", "lat"
    )
    city.add_overture(places, places["category"])
    return city


def load_hong_kong(files: SurveyFiles) -> City:
    city = City("Hong Kong", files.load_map("hong-kong", "real/canyon/maps/hong-kong.osm.pbf"))
    city.restrict_to_box(114.16, 22.293, 114.2, 22.33)  # the extract has POIs only in Kowloon
    licences = files.read_layer("hong-kong/fehd_food_licences.geojson")
    # Restaurants, light refreshments, fresh provisions and bakeries.
    licence_types = ["普通食肆", "小食食肆", "新鮮糧食店", "烘製麵包餅食店"]
    premises = licences[licences["license_type"].isin(licence_types)]
    city.add_storefronts("food licences", premises, premises, train=False, scale=3)
    exits = to_points(pd.read_json(files.get_path("hong-kong/exits.mtr.json")), "lng", "lat")
    city.add_sites("public_station", "metro exits", exits, train=False)
    return city


def load_melbourne(files: SurveyFiles) -> City:
    city = City("Melbourne", files.load_map("melbourne", "melbourne/map.osm.pbf"))
    rows = pd.read_csv(files.get_path("melbourne/census.csv"), encoding="cp1252")
    census = to_points(rows, "Longitude", "Latitude")
    _restrict_to_hull(city, census)

    def select_industries(*code_ranges: tuple[int, int]) -> geopandas.GeoDataFrame:
        codes = census["Industry_ANZSIC4_code"]
        return pd.concat(census[codes.between(*code_range)] for code_range in code_ranges)

    retail = (4100, 4299)
    storefronts = select_industries(retail, (4500, 4520), (9511, 9511))  # eateries, hairdressers
    city.add_storefronts("census", select_industries(retail), storefronts, train=True)
    museums_and_zoos = select_industries((8910, 8921))
    city.add_sights("census", museums_and_zoos, select_industries((4400, 4400)), train=True)
    garages = select_industries((3911, 3922), (9411, 9419))
    fuel_stations = select_industries((4000, 4000))
    city.add_sites("motor_service_area", "census", fuel_stations, garages, train=True)
    # Justice, defence, police and prisons.
    guarded = select_industries((7540, 7540), (7600, 7711), (7714, 7714))
    city.add_sites("security_zone", "census", guarded, train=True)
    layer = "ll_gda2020/esrishape/whole_of_dataset/victoria/PTV/PTV_METRO_TRAIN_STATION.shp"
    stations = geopandas.read_file(f"zip://{files.get_path('melbourne/stations.zip')}!{layer}")
    city.add_sites("public_station", "timetable", stations.to_crs(4326), train=True, radius_m=70)
    return city


def _restrict_to_hull(city: City, points: geopandas.GeoDataFrame) -> None:
    """Keep the segments that are well inside the area of a register's `points`."""
    hull = shapely.concave_hull(shapely.multipoints(city.project_features(points)), ratio=0.1)
    city.restrict_to(shapely.contains_xy(hull.buffer(-80), city.segments.xy))


CITY_LOADERS = (
    *(load_washington, load_san_francisco, load_berkeley, load_seattle, load_portland),
    *(load_central_london, load_camden, load_bristol, load_isle_of_man, load_las_palmas),
    *(load_chennai, load_hong_kong, load_melbourne),
)
