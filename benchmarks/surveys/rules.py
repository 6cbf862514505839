"""The rules that turn a source's points and polygons into truth for street segments.

Each rule has a clear positive and a clear negative. A segment that is neither is not scored.
"""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from drivescape import RoadMap
from drivescape.core.arrays import Bools, Floats, Geometries, Ints, select_rows
from drivescape.zones.training.survey_examples import Survey, list_street_segments

type Features = GeoDataFrame | GeoSeries

MIN_CLASS_SEGMENTS = 30  # a survey with fewer positives or negatives is dropped

# Patterns of Overture's categories, in its old and new taxonomies.
GOODS_SHOPS = (
    "(?!auto|tire|coffee|sandwich|ice_cream|bagel|frozen|online|cupcake|wholesale|building_supply"
    "|pop_up|motor|car_).*_(store|shop)s?|boutique|bookstore|supermarket|pharmacy|drugstore|bakery"
    "|florist|shopping|shopping_center|electronics|sporting_goods|eyewear_and_optician|fashion"
    "|cosmetic_and_beauty_supplies|home_decor|used_vintage.*|fruits_and_vegetables|fishmonger"
    "|sports_wear|chocolatier|arts_and_crafts|vitamins.*|beer_wine_and_spirits"
    "|mobile_phone_accessories"
)
OTHER_STOREFRONTS = (
    ".*(restaurant|_bar|_salon|_shop)|bar|cafe|pub|barber|bank_credit_union|banks|laundromat"
    "|dry_cleaning|delicatessen|desserts|bubble_tea|diner|donuts|steakhouse|tea_room|gastropub"
    "|post_office"
)
SIGHTS = (
    ".*museum|monument|aquarium|zoo|castle|palace|fort|amusement_park|botanical_garden|observatory"
    "|lookout|visitor_center"
)
VISITOR_SERVICES = (
    "hotel|hostel|motel|inn|bed_and_breakfast|resort|souvenir_(shop|store)|(.*_)?tours"
    "|tour_operator|sightseeing_tour_agency"
)
STATIONS = "train_station|metro_station|light_rail_and_subway_stations?"
GARAGES = "automotive_repair|car_wash|auto_body_shop|tire_.*|(car|auto)_dealer"
GUARDED_SITES = "police_(department|station)|courthouse|embassy|jail_(and|or)_prison"
MIN_OVERTURE_CONFIDENCE = 0.6


def count_near_points(xy: Floats, shapes: Geometries, radius_m: float) -> Ints:
    """Count the projected `shapes` within `radius_m` of each of `xy`."""
    _, rows = shapely.STRtree(shapely.points(xy)).query(shapes, "dwithin", radius_m)
    return np.bincount(rows, minlength=len(xy))


class City:
    """A map's street segments, and the surveys of them.

    Cities in one `area` are held out together, with the label files of `labelled_regions`.
    """

    def __init__(
        self, name: str, roads: RoadMap, area: str = "", labelled_regions: tuple[str, ...] = ()
    ) -> None:
        self.name = name
        self.area = area or name
        self.labelled_regions = labelled_regions
        self.roads = roads
        self.segments = list_street_segments(roads)
        self.surveys: list[Survey] = []
        # Only these have licence terms that are known to permit fitting a published model.
        self.training_surveys: list[Survey] = []

    def restrict_to_box(self, west: float, south: float, east: float, north: float) -> None:
        """Drop the segments outside a box, where the map or the sources are incomplete."""
        lonlat = self.roads.projection.to_lonlat(self.segments.xy)
        self.restrict_to(shapely.contains_xy(shapely.box(west, south, east, north), lonlat))

    def restrict_to(self, mask: Bools) -> None:
        self.segments = select_rows(self.segments, mask)

    def project_features(self, features: Features) -> Geometries:
        return shapely.transform(features.geometry.to_numpy(), self.roads.projection.to_xy)

    def count_within(self, features: Features, radius_m: float) -> Ints:
        """Count the `features` within `radius_m` of each segment's midpoint."""
        return count_near_points(self.segments.xy, self.project_features(features), radius_m)

    def is_within(self, features: Features, radius_m: float) -> Bools:
        return self.count_within(features, radius_m) > 0

    def add_survey(
        self, label: str, source: str, is_positive: Bools, is_negative: Bools, *, train: bool
    ) -> None:
        if min(is_positive.sum(), (is_negative & ~is_positive).sum()) < MIN_CLASS_SEGMENTS:
            return
        is_scored = is_positive | is_negative
        segments = select_rows(self.segments, is_scored)
        survey = Survey(f"{self.name}, {source}", label, segments, is_positive[is_scored])
        self.surveys.append(survey)
        if train:
            self.training_surveys.append(survey)

    def add_storefronts(
        self, source: str, shops: Features, storefronts: Features, *, train: bool, scale: int = 1
    ) -> None:
        """Add a shopping survey from points. `scale` multiplies the limits on `shops`."""
        shop_count = self.count_within(shops, 100)
        is_positive = (shop_count >= 8 * scale) & (self.count_within(storefronts, 35) >= 4)
        self.add_survey("shopping_zone", source, is_positive, shop_count <= 2 * scale, train=train)

    def add_zoning(
        self,
        source: str,
        is_positive: Bools,
        residential: Features,
        commercial: Features,
        *,
        train: bool,
    ) -> None:
        """Add a shopping survey whose negatives are residential and far from commercial land."""
        is_negative = self.is_within(residential, 40) & ~self.is_within(commercial, 100)
        self.add_survey("shopping_zone", source, is_positive, is_negative, train=train)

    def add_sights(self, source: str, sights: Features, services: Features, *, train: bool) -> None:
        """Add a tourist survey: a sight nearby, in a cluster of sights and visitor `services`."""
        has_sight = self.is_within(sights, 100)
        cluster_size = self.count_within(sights, 250) + self.count_within(services, 250)
        is_positive = has_sight & (cluster_size >= 10)
        is_negative = ~has_sight & (cluster_size <= 3)
        self.add_survey("tourist_zone", source, is_positive, is_negative, train=train)

    def add_sites(
        self,
        label: str,
        source: str,
        sites: Features,
        uncertain_sites: Features | None = None,
        *,
        train: bool,
        radius_m: float = 40,
    ) -> None:
        """Add a survey of the segments beside `sites`. Those near `uncertain_sites` are ignored."""
        is_negative = ~self.is_within(pd.concat([sites, uncertain_sites]), 150)
        self.add_survey(label, source, self.is_within(sites, radius_m), is_negative, train=train)

    def add_overture(self, places: GeoDataFrame, categories: pd.Series) -> None:
        """Add a survey of each label from Overture's `places`."""

        def select_places(*patterns: str) -> GeoSeries:
            is_match = categories.fillna("").astype(object).str.fullmatch("|".join(patterns))
            return places.geometry[is_match & (places["confidence"] >= MIN_OVERTURE_CONFIDENCE)]

        source = "Overture"
        storefronts = select_places(GOODS_SHOPS, OTHER_STOREFRONTS)
        self.add_storefronts(source, select_places(GOODS_SHOPS), storefronts, train=True)
        self.add_sights(source, select_places(SIGHTS), select_places(VISITOR_SERVICES), train=True)
        self.add_sites("public_station", source, select_places(STATIONS), train=True, radius_m=50)
        fuel_stations = select_places("gas_station")
        garages = select_places(GARAGES)
        self.add_sites("motor_service_area", source, fuel_stations, garages, train=True)
        self.add_sites("security_zone", source, select_places(GUARDED_SITES), train=True)
