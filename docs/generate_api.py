"""Generate docs/api.md from the docstrings of the public API. Run it with `make docs`."""

import inspect
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString, Parameter

import drivescape
from drivescape.horizon.probable_path import Horizon, LinkAhead
from drivescape.report.pages import Page
from drivescape.roads.limits.in_force import LimitArrays, SpeedLimit, SpeedLimits
from drivescape.tracking.state import Ahead, Settled, TrackerState, ZoneAhead
from drivescape.zones.engines.registry import make_engine
from drivescape.zones.labels import Labels, read_labels
from drivescape.zones.model import TrainedEngine
from drivescape.zones.road_zones import LinkSegments

API_PATH = Path(__file__).with_name("api.md")

# By section: each public object, and the names of its public methods and properties.
PUBLIC_API: dict[str, dict[Any, str]] = {
    "Maps": {
        drivescape.RoadMap: "load from_osm from_osmnx to_osmnx save curvature nodes links "
        "restrictions pois has_pois road_points has_road_points railways speed_limits id",
        SpeedLimits: "at along",
        SpeedLimit: "",
        LimitArrays: "",
    },
    "Traces and map matching": {
        drivescape.read_traces: "",
        drivescape.match: "",
        drivescape.MatchResult: "load provenance",
    },
    "Trips and summaries": {
        drivescape.annotate: "",
        drivescape.Annotation: "load",
        drivescape.summarise: "",
        drivescape.Summary: "load provenance",
    },
    "Zones": {
        drivescape.RoadZones: "table tables pieces around",
        LinkSegments: "",
        drivescape.ZoneModel: "pretrained load save",
        read_labels: "",
        Labels: "",
        make_engine: "",
        TrainedEngine: "load save predict predict_proba",
    },
    "Live tracking": {
        drivescape.Tracker: "update follow reset save restore",
        TrackerState: "to_dict",
        Ahead: "",
        ZoneAhead: "",
        Settled: "",
        Horizon: "",
        LinkAhead: "",
        drivescape.TurnModel: "fit probabilities load save",
    },
    "Drivers": {
        drivescape.assess_drivers: "",
        drivescape.Assessment: "load save",
        drivescape.DriverSettings: "",
        drivescape.DriverModel: "load save",
    },
    "Clustering": {drivescape.SDLClustering: "fit predict distances"},
    "Notebooks": {drivescape.to_geopandas: "", drivescape.show: "", Page: "save"},
    "Errors": {drivescape.DrivescapeError: ""},
}

_INTRODUCTION = """# API reference

<!-- Generated from the docstrings by `make docs`. Do not edit. -->

Import these names from `drivescape`, unless an entry gives another module. Tables are Arrow
tables, whose columns are described in [`schemas/`](../schemas). The
[guides](../README.md#manual) show the functions in use.
"""
_FIELD_SECTIONS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")


def is_property(member: object) -> bool:
    """Return whether the class attribute `member` is a property."""
    return isinstance(member, property | cached_property)


def format_signature(name: str, function: Any) -> str:
    """Return the call signature without annotations, which the parameter list describes."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(
            function, annotation_format=Format.STRING
        ).parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def format_field(field: Parameter) -> str:
    """Return one entry of a docstring section as a list item."""
    label = f"`{field.name}` ({field.type})" if field.name else f"`{field.type}`"
    return f"- {label}: {' '.join(line.strip() for line in field.desc)}"


def format_docstring(name: str, subject: Any) -> Iterator[str]:
    """Yield the Markdown paragraphs for the signature and docstring of `subject`."""
    docstring = NumpyDocString(inspect.getdoc(subject) or "")
    if inspect.isroutine(subject) or docstring["Parameters"]:
        yield format_signature(name, subject)
    for section in ("Summary", "Extended Summary"):
        if docstring[section]:
            yield "\n".join(docstring[section])
    for section in _FIELD_SECTIONS:
        if docstring[section]:
            yield f"**{section}**"
            yield "\n".join(map(format_field, docstring[section]))
    if docstring["Notes"]:
        yield "\n".join(docstring["Notes"])


def format_entry(subject: Any, member_names: str) -> Iterator[str]:
    """Yield the Markdown paragraphs for a public function, or for a class and its members."""
    name = subject.__name__
    yield f"### {name}"
    if name not in drivescape.__all__:
        yield f"Module: `{subject.__module__}`"
    yield from format_docstring(name, subject)
    members = {member: getattr(subject, member) for member in member_names.split()}
    attributes = {field.name for field in NumpyDocString(inspect.getdoc(subject))["Attributes"]}
    properties = [
        f"- `{member}`: {' '.join(inspect.getdoc(value).split())}"
        for member, value in members.items()
        if is_property(value) and member not in attributes
    ]
    if properties:
        yield "**Properties**"
        yield "\n".join(properties)
    for member, value in members.items():
        if not is_property(value):
            yield f"#### {name}.{member}"
            yield from format_docstring(member, value)


def generate_reference() -> str:
    """Return the text of api.md."""
    contents = [
        f"| {section} | "
        + ", ".join(f"[`{entry.__name__}`](#{entry.__name__.lower()})" for entry in entries)
        + " |"
        for section, entries in PUBLIC_API.items()
    ]
    paragraphs = [_INTRODUCTION + "\n| Subject | Names |\n| --- | --- |\n" + "\n".join(contents)]
    for section, entries in PUBLIC_API.items():
        paragraphs.append(f"## {section}")
        for subject, member_names in entries.items():
            paragraphs += format_entry(subject, member_names)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    API_PATH.write_text(generate_reference(), "utf-8")
