"""Mapping of a label's class name to a light state, an unknown state or another object."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from drivescape.core.errors import DrivescapeError
from drivescape.lights.records import GO, STOP, WARNING
from drivescape.tabular.source_table import normalise_column_name

UNKNOWN = -1  # a light that counts neither as a target nor as a false positive
OTHER = -2  # an object that is not a traffic light

_STATE_BY_WORD = {
    **dict.fromkeys(["stop", "red"], STOP),
    **dict.fromkeys(["warning", "yellow", "amber", "orange"], WARNING),
    **dict.fromkeys(["go", "green"], GO),
}
_ARROW_WORDS = {"left", "right", "forward", "straight", "arrow", "uturn"}
_LIGHT_WORDS = {"traffic", "lights", "light", "signals", "signal", "lamp", "tl"}
_UNLIT_WORDS = {"off", "unknown", "unlit"}
_OTHER_ROAD_USER_WORDS = {"pedestrian", "ped", "bicycle", "bike", "tram"}
_FILLER_WORDS = {"and", "circle", "round", "turn", "on"}
_VOCABULARY = set(_STATE_BY_WORD).union(
    _ARROW_WORDS, _LIGHT_WORDS, _UNLIT_WORDS, _OTHER_ROAD_USER_WORDS, _FILLER_WORDS
)
_WORD_PATTERN = re.compile("|".join(sorted(_VOCABULARY, key=len, reverse=True)))


class LightClass(NamedTuple):
    """The class of a labelled box. `state` is an index into `STATES`, `UNKNOWN` or `OTHER`."""

    state: int
    is_arrow: bool = False


def parse_class_name(name: str) -> LightClass:
    """Return the class that `name` denotes.

    Every word must be in the vocabulary, so `red car` and `stop sign` have the state `OTHER`.
    """
    normalised_name = normalise_column_name(name)
    words = _WORD_PATTERN.findall(normalised_name)
    if (
        not _has_only_known_words(normalised_name)
        or set(words) <= _OTHER_ROAD_USER_WORDS | _FILLER_WORDS
    ):
        return LightClass(OTHER)
    states = {_STATE_BY_WORD[word] for word in words if word in _STATE_BY_WORD}
    if states == {STOP, WARNING}:  # red with amber still means stop
        states = {STOP}
    if len(states) != 1 or not _OTHER_ROAD_USER_WORDS.isdisjoint(words):
        return LightClass(UNKNOWN)
    return LightClass(states.pop(), is_arrow=not _ARROW_WORDS.isdisjoint(words))


def _has_only_known_words(normalised_name: str) -> bool:
    return not _WORD_PATTERN.sub("", normalised_name)


class ClassResolver:
    """A classifier of a data set's boxes, which counts those without a state by reason.

    `class_states` holds the user's overrides (--class), from a class name to a state name.
    """

    def __init__(self, class_states: Mapping[str, str]) -> None:
        self._overrides = {
            name.strip().casefold(): _parse_override(name, state_name)
            for name, state_name in class_states.items()
        }
        self.stateless_counts: Counter[str] = Counter()  # by class name
        self.user_excluded_counts: Counter[str] = Counter()  # by class name
        self.flagged_count = 0

    def has_override(self, name: str) -> bool:
        """Return whether the user assigned a state to the class `name`."""
        return name.strip().casefold() in self._overrides

    def classify_box(
        self, name: str, attributes: Iterable[object] = (), *, is_flagged: bool = False
    ) -> LightClass:
        """Return the class of a box with the class name `name`, and count it if it is excluded.

        Some labelling tools store a light's colour in `attributes`. `is_flagged` marks a COCO
        crowd or a difficult VOC object, which neither format scores.
        """
        light_class = self._overrides.get(name.strip().casefold()) or parse_class_name(name)
        if light_class.state == UNKNOWN and not self.has_override(name):
            known_attributes = [
                value
                for value in map(str, attributes)
                if _has_only_known_words(normalise_column_name(value))
            ]
            light_class = parse_class_name(" ".join([name, *known_attributes]))
        if light_class.state < 0:
            counts = self.user_excluded_counts if self.has_override(name) else self.stateless_counts
            counts[name] += 1
        elif is_flagged:
            self.flagged_count += 1
            return LightClass(UNKNOWN)
        return light_class


def _parse_override(name: str, state_name: str) -> LightClass:
    light_class = parse_class_name(state_name)
    if not name or (light_class.state == OTHER and normalise_column_name(state_name) != "other"):
        raise DrivescapeError(
            "--class must be NAME=STATE, where STATE is go, stop, warning, unknown or other. "
            f"Got the name '{name}' and the state '{state_name}'."
        )
    return light_class
