"""Reading ASAM MDF recordings of decoded channels, or of CAN frames with DBC files."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.errors import DrivescapeError, require_extra
from drivescape.storage.tables import TIME
from drivescape.tabular.accounting import RecordCounts
from drivescape.tabular.source_table import (
    SourceTable,
    deduplicate_names,
    is_matching_column,
    normalise_column_name,
)
from drivescape.traces.columns import find_roles, has_role
from drivescape.traces.formats.recording import Recording, check_table_size, make_source_table
from drivescape.traces.formats.vendors.layouts import get_channel_names
from drivescape.traces.options import ReadingOptions, format_column_option
from drivescape.traces.parsing.validity import parse_ignition
from drivescape.traces.sniffing import list_dbc_files

with require_extra("mdf"):
    from asammdf import MDF

_MAX_CHANNELS = 500  # above this, only the channel groups with a known channel are read
_BUS_CHANNEL = re.compile(r"(CAN|LIN|FLX|ETH)_\w*(Frame|Error)\b")
_FLAG_NAME = re.compile(r"(\w*?)(?:is)?valid(?:ity)?")
_DEGREES_PER_UNIT = {"rad": 180 / np.pi, "min": 1 / 60, "arcmin": 1 / 60, "mas": 1 / 3.6e6}
_METRES_PER_UNIT = {"m": 1.0, "km": 1000.0, "mi": 1609.344, "miles": 1609.344}
# A sample is used for a fix within this fraction of its channel's period, within these bounds.
_TOLERANCE_PERIODS = 0.75
_TOLERANCE_BOUNDS_S = (0.1, 5.0)


class _Channel(NamedTuple):
    """A channel of `mdf`. Those in one group have the same timestamps."""

    mdf: Any
    group_index: int
    channel_index: int
    name: str
    unit: str


def read_recordings(path: Path, options: ReadingOptions) -> list[Recording]:
    """Read each sample of the latitude as a fix, with the nearest sample of each other channel."""
    dbc_files = [Path(file) for file in options.dbc] if options.dbc else list_dbc_files(path)
    try:
        with ExitStack() as stack:
            mdf = stack.enter_context(MDF(path))
            channels = list(_iterate_channels(mdf))
            has_frames = any("CAN_DataFrame" in name for name in mdf.channels_db)
            if has_frames and dbc_files:
                decoded = mdf.extract_bus_logging({"CAN": [(file, 0) for file in dbc_files]})
                channels += _iterate_channels(stack.enter_context(decoded))
            remedy = f"Set {format_column_option(lat='NAME', lon='NAME')}."
            if has_frames:
                remedy = (
                    f"Its CAN frames were decoded with {len(dbc_files)} DBC files. Put the one "
                    "that defines the position beside the recording, or set dbc (--dbc)."
                )
            return [_build_recording(path, mdf.header, channels, options, remedy)]
    except DrivescapeError, MemoryError, OSError:
        raise
    except Exception as error:  # asammdf raises any type of exception for a damaged file
        raise DrivescapeError(
            f"{path} is not a valid MDF file, or a DBC file is invalid ({error!r:.200})."
        ) from error


def _iterate_channels(mdf: Any) -> Iterator[_Channel]:
    """Yield the channels of `mdf` that have samples, except timestamps and raw bus frames."""
    for group_index, group in enumerate(mdf.groups):
        names = [channel.name for channel in group.channels]
        if not group.channel_group.cycles_nr or any(map(_BUS_CHANNEL.match, names)):
            continue
        for index, name in enumerate(names):
            if index != mdf.masters_db.get(group_index):
                unit = mdf.get_channel_unit(group=group_index, index=index)
                yield _Channel(mdf, group_index, index, name, unit.strip())


def _build_recording(
    path: Path, header: Any, channels: list[_Channel], options: ReadingOptions, remedy: str
) -> Recording:
    """Return `channels` at the times of the latitude. `remedy` ends the error if there is none."""
    names = deduplicate_names(f"{c.name} ({c.unit})" if c.unit else c.name for c in channels)
    channel_by_name = dict(zip(names, channels, strict=True))
    name_table = SourceTable(str(path), pa.table({name: pa.nulls(0) for name in names}))
    roles = find_roles(name_table, options.columns, ("lat", "lon"))
    if len(roles) < 2:
        raise DrivescapeError(f"{path} has no channels for lat and lon. {remedy}")
    lat_channel = channel_by_name[roles["lat"]]
    times_s = lat_channel.mdf.get_master(lat_channel.group_index)
    groups = [
        dict(group) for _, group in groupby(channel_by_name.items(), lambda item: item[1][:2])
    ]
    if len(channels) > _MAX_CHANNELS:
        groups = [group for group in groups if any(_is_known(name, options) for name in group)]
    check_table_size(path, len(times_s), sum(map(len, groups)))
    columns = {"time": _to_timestamps(times_s, header.start_time)}
    for group in groups:
        for name, values in _read_group(group, times_s, has_position=roles["lat"] in group):
            is_angle = has_role(name, ("lat", "lon", "heading"))
            scale = _DEGREES_PER_UNIT.get(channel_by_name[name].unit.lower(), 1) if is_angle else 1
            column = f"input_{name}" if name == "time" else name
            columns[column] = pa.array(values * scale, from_pandas=True)
    columns |= dict(_derive_vehicle_columns(channel_by_name, columns, times_s))
    source_table = make_source_table(path, pa.table(columns), RecordCounts(len(times_s)), "sample")
    if omitted_count := len(channels) - sum(map(len, groups)):
        source_table.warnings.append(
            f"{omitted_count:,} channels in groups without a known channel are not read."
        )
    # A logger splits its recordings into numbered files, which only its serial number connects.
    serial_number = re.search(r'"serial number">\s*(\w+)', header.comment or "")
    vehicle_ids = pa.repeat(serial_number[1], len(times_s)) if serial_number else None
    return Recording(source_table, vehicle_ids=vehicle_ids)


def _is_known(name: str, options: ReadingOptions) -> bool:
    """Return whether the channel `name` has a role, or is named in `options` or the layouts."""
    vehicle_names = (name for names in get_channel_names().values() for name in names)
    known_names = (*filter(None, options.columns.values()), *vehicle_names)
    return has_role(name) or any(is_matching_column(name, known) for known in known_names)


def _to_timestamps(times_s: Floats, start_time: dt.datetime) -> pa.Array:
    """Return `times_s` after `start_time`, which has no zone if the recording uses local time."""
    start_us = pa.scalar(start_time, TIME if start_time.tzinfo else pa.timestamp("us"))
    return pa.array(start_us.value + np.rint(times_s * 1e6).astype(np.int64), start_us.type)


def _read_group(
    channel_by_name: dict[str, _Channel], times_s: Floats, *, has_position: bool
) -> Iterator[tuple[str, Floats]]:
    """Yield the name and values at `times_s` of each numeric channel in one group.

    A value is NaN if it has no sample nearby, or if its invalidation bit or flag says so.
    """
    channels = list(channel_by_name.values())
    signals = channels[0].mdf.select(
        [(None, channel.group_index, channel.channel_index) for channel in channels],
        ignore_value2text_conversions=True,
    )
    indices, is_near = _find_nearest_samples(signals[0].timestamps, times_s)
    if has_position:  # samples may share a timestamp
        indices = np.arange(len(times_s))
    values_by_name = {}
    for name, signal in zip(channel_by_name, signals, strict=True):
        if signal.samples.ndim == 1 and signal.samples.dtype.kind in "biuf":
            bits = signal.invalidation_bits
            is_valid = is_near if bits is None else is_near & ~np.asarray(bits)[indices]
            values_by_name[name] = np.where(is_valid, signal.samples[indices].astype(float), np.nan)
    keys = {name: normalise_column_name(channel_by_name[name].name) for name in values_by_name}
    stems = {name: match[1] for name, key in keys.items() if (match := _FLAG_NAME.fullmatch(key))}
    for flag_name, stem in stems.items():
        # SpeedValid applies to Speed, and AttitudeValid to all that its message contains.
        names = [name for name in keys if name not in stems]
        named = [name for name in names if keys[name].startswith(stem)]
        for name in named or ([] if has_position or len(stems) > 1 else names):
            values_by_name[name][values_by_name[flag_name] == 0] = np.nan
    yield from values_by_name.items()


def _find_nearest_samples(sample_times_s: Floats, times_s: Floats) -> tuple[Ints, Bools]:
    """Return the index of the sample nearest to each of `times_s`, and whether it is usable."""
    indices = np.searchsorted((sample_times_s[1:] + sample_times_s[:-1]) / 2, times_s)
    period_s = np.median(np.diff(sample_times_s)) if len(sample_times_s) > 1 else 1.0
    tolerance_s = np.clip(_TOLERANCE_PERIODS * period_s, *_TOLERANCE_BOUNDS_S)
    return indices, np.abs(sample_times_s[indices] - times_s) <= tolerance_s


def _derive_vehicle_columns(
    channel_by_name: dict[str, _Channel], columns: dict[str, pa.Array], times_s: Floats
) -> Iterator[tuple[str, pa.Array]]:
    """Yield `ignition` and `odometer_m`, and a speed or heading if `columns` have none."""
    for column, candidates in get_channel_names().items():
        matches = (
            name
            for candidate in candidates
            for name in channel_by_name
            if name in columns and is_matching_column(name, candidate)
        )
        if (name := next(matches, None)) is None:
            continue
        channel = channel_by_name[name]
        if column == "ignition":
            yield column, _read_ignition(channel, times_s)
        elif column == "odometer_m":
            if scale := _METRES_PER_UNIT.get(channel.unit.lower()):
                yield column, pc.multiply(columns[name], scale)
        elif not any(has_role(other_name, [column]) for other_name in columns):
            yield f"{column} ({channel.unit})", columns[name]


def _read_ignition(channel: _Channel, times_s: Floats) -> pa.Array:
    """Return the last state of `channel` at each of `times_s`, since it may be sent on change."""
    signal = channel.mdf.get(group=channel.group_index, index=channel.channel_index)
    samples = signal.samples
    # Without a table of names, only 0 and 1 have a known meaning.
    if samples.dtype.kind in "iuf" and (samples > 1).any():
        return pa.nulls(len(times_s), pa.bool_())
    cells = pa.array(
        np.strings.decode(samples, "latin-1") if samples.dtype.kind == "S" else samples
    )
    states, _ = parse_ignition(SourceTable(channel.name, pa.table({"state": cells})), "state")
    indices = np.searchsorted(signal.timestamps, times_s, side="right") - 1
    return states.take(pa.array(indices, mask=indices < 0))
