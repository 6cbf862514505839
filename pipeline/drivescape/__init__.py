"""Map matching and driving-environment inference from OpenStreetMap and GPS traces."""

lazy from drivescape.core.errors import DrivescapeError
lazy from drivescape.drivers.api import Assessment, assess_drivers
lazy from drivescape.drivers.model import DriverModel
lazy from drivescape.drivers.settings import DriverSettings
lazy from drivescape.horizon.turn_model import TurnModel
lazy from drivescape.matching.api import match
lazy from drivescape.matching.results import MatchResult
lazy from drivescape.report.notebook import show
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.sdl.estimator import SDLClustering
lazy from drivescape.storage.spatial.geodataframes import to_geopandas
lazy from drivescape.traces.read import read_traces
lazy from drivescape.tracking.tracker import Tracker
lazy from drivescape.traffic.summaries import Summary, summarise
lazy from drivescape.trips.annotate import Annotation, annotate
lazy from drivescape.zones.model import ZoneModel
lazy from drivescape.zones.road_zones import RoadZones

__all__ = [
    "Annotation",
    "Assessment",
    "DriverModel",
    "DriverSettings",
    "DrivescapeError",
    "MatchResult",
    "RoadMap",
    "RoadZones",
    "SDLClustering",
    "Summary",
    "Tracker",
    "TurnModel",
    "ZoneModel",
    "annotate",
    "assess_drivers",
    "match",
    "read_traces",
    "show",
    "summarise",
    "to_geopandas",
]
