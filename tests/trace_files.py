"""Sample fixes, file encoders, and one two-fix trace in every supported format."""

import datetime as dt
import io
import json
import struct
import warnings
import zipfile

import numpy as np
import pandas as pd
import pynmea2
import pytest
from fitdecode.utils import compute_crc

TIMES = ["2024-03-14T23:59:59Z", "2024-03-15T00:00:01Z"]
UNIX_TIMES = [int(dt.datetime.fromisoformat(time).timestamp()) for time in TIMES]
POSITIONS = [[24.95, 60.5], [24.96, 60.75]]
FIXES = list(zip(TIMES, POSITIONS, strict=True))
UNIX_FIXES = list(zip(UNIX_TIMES, POSITIONS, strict=True))
FIT_RECORD_MESSAGE = 20
CSV = "time,lat,lon\n" + "".join(f"{t},{y},{x}\n" for t, (x, y) in FIXES)

RECORDS = [{"time": time, "lon": x, "lat": y} for time, (x, y) in FIXES]

LATITUDES = [60.17, 60.18]
LONGITUDES = [24.95, 24.96]

# A trace of 40 fixes at 1 Hz.
LONG_TIMES = [f"2025-03-04T12:00:{second:02}Z" for second in range(40)]
LONG_POSITIONS = [[round(11 + index / 5000, 4), 48.5] for index in range(40)]
LONG_ROWS = [[time, lat, lon] for time, (lon, lat) in zip(LONG_TIMES, LONG_POSITIONS, strict=True)]
HEADER = ["time", "lat", "lon"]


def simulate_drive(step_s=1, fix_count=300, lon=11.0):
    """Return `fix_count` fixes heading north at 8 to 16 m/s, with 4 m of position noise."""
    rng = np.random.default_rng(0)
    seconds = np.arange(fix_count) * step_s
    speed = 12 + 4 * np.sin(seconds / 60)
    north_m = 12 * seconds - 240 * np.cos(seconds / 60) + rng.normal(0, 4, fix_count)
    return pd.DataFrame(
        {"time": seconds, "lat": 48 + north_m / 111_195, "lon": lon, "speed": speed}
    )


def make_csv_lines(column, cells):
    """Return a header and one row per item of `cells`, with a position and `column`."""
    return [
        f"lat,lon,{column}",
        *(f"60.{number},24.9,{cell}" for number, cell in enumerate(cells, 1)),
    ]


def assert_sample_trace(fixes):
    """Assert that `fixes`, a dict of columns, is one trace with `TIMES` and `POSITIONS`."""
    assert fixes["time"] == [dt.datetime.fromisoformat(time) for time in TIMES]
    assert fixes["lon"] == pytest.approx([24.95, 24.96])
    assert fixes["lat"] == pytest.approx([60.5, 60.75])
    assert len(set(fixes["trace_id"])) == 1


def format_gpx_points(tag):
    return "".join(f'<{tag} lat="{y}" lon="{x}"><time>{t}</time></{tag}>' for t, (x, y) in FIXES)


def format_nmea_sentence(text):
    return f"${text}*{pynmea2.NMEASentence.checksum(text):02X}"


def make_feature(geometry_type, coordinates, **properties):
    geometry = {"type": geometry_type, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def format_feature_collection(*features):
    return json.dumps({"type": "FeatureCollection", "features": features})


def encode_zip(members):
    """Return a zip archive of `members`, a dict or a list of (name, content) pairs."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items() if isinstance(members, dict) else members:
            with warnings.catch_warnings(action="ignore"):  # `zipfile` warns of duplicate names
                archive.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()


def encode_workbook(sheets, hidden=()):
    """Return a minimal .xlsx file. `sheets` maps each worksheet's name to its rows."""

    def format_cell(reference, value):
        if isinstance(value, str):
            return f'<c r="{reference}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{reference}"><v>{value}</v></c>'

    def format_worksheet(rows):
        cells = (
            "".join(
                format_cell(f"{letter}{row_number}", value)
                for letter, value in zip("BCDEF", row, strict=False)
            )
            for row_number, row in enumerate(rows, 1)
        )
        return (
            f"<worksheet><sheetData><row>{'</row><row>'.join(cells)}</row></sheetData></worksheet>"
        )

    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    names = "".join(
        f'<sheet name="{name}" state="{"hidden" if name in hidden else "visible"}" r:id="r{n}"/>'
        for n, name in enumerate(sheets)
    )
    relationships = "".join(
        f'<Relationship Id="r{n}" Type="{namespace}/worksheet" Target="worksheets/{n}.xml"/>'
        for n in range(len(sheets))
    )
    return encode_zip(
        {
            "_rels/.rels": '<Relationships><Relationship Id="b" '
            f'Type="{namespace}/officeDocument" '
            'Target="xl/workbook.xml"/></Relationships>',
            "xl/workbook.xml": f'<workbook xmlns:r="{namespace}">'
            f"<sheets>{names}</sheets></workbook>",
            "xl/_rels/workbook.xml.rels": f"<Relationships>{relationships}</Relationships>",
        }
        | {
            f"xl/worksheets/{n}.xml": format_worksheet(rows)
            for n, rows in enumerate(sheets.values())
        }
    )


def encode_fit(records):
    """Return a FIT file of `records`: (Unix time, (lon, lat), global message number) tuples."""
    data = b""
    for unix_time, (x, y), message_number in records:
        # Timestamp, latitude and longitude. A record message has its position in fields 0 and 1.
        fields = bytes([253, 4, 0x86, 0, 4, 0x85, 1, 4, 0x85])
        if message_number != FIT_RECORD_MESSAGE:
            fields = bytes([253, 4, 0x86, 1, 4, 0x85, 2, 4, 0x85])
        semicircles = (round(degrees * 2**31 / 180) for degrees in (y, x))
        data += struct.pack("<BBBHB", 0x40, 0, 0, message_number, 3) + fields
        data += struct.pack("<BIii", 0, unix_time - 631_065_600, *semicircles)
    content = struct.pack("<BBHI4s", 12, 16, 2100, len(data), b".FIT") + data
    return content + struct.pack("<H", compute_crc(content))


_KML_TRACK = "".join(f"<when>{t}</when><coord>{x} {y} 0</coord>" for t, (x, y) in FIXES)
_TCX_LAPS = "".join(
    f"<Lap><Track><Trackpoint><Time>{t}</Time><Position><LatitudeDegrees>{y}</LatitudeDegrees>"
    f"<LongitudeDegrees>{x}</LongitudeDegrees></Position></Trackpoint></Track></Lap>"
    for t, (x, y) in FIXES
)
_E7_FIXES = [(t, round(x * 1e7), round(y * 1e7)) for t, (x, y) in FIXES]
_TIMELINE_PATH = [{"point": f"{y}°, {x}°", "time": t} for t, (x, y) in FIXES]
_JSON_FILES = {
    "Records.json": {
        "locations": [{"latitudeE7": y, "longitudeE7": x, "timestamp": t} for t, x, y in _E7_FIXES]
    },
    "Timeline.json": {"semanticSegments": [{"visit": {}}, {"timelinePath": _TIMELINE_PATH}]},
    "signals.json": {
        "semanticSegments": [{"timelinePath": [{"point": "1°, 2°", "time": TIMES[0]}]}],
        "rawSignals": [
            {"position": {"LatLng": fix["point"], "timestamp": fix["time"]}}
            for fix in _TIMELINE_PATH
        ],
    },
    "ios.json": [
        {
            "startTime": (dt.datetime.fromisoformat(t) - dt.timedelta(minutes=2)).isoformat(),
            "timelinePath": [{"point": f"geo:{y},{x}", "durationMinutesOffsetFromStartTime": "2"}],
        }
        for t, (x, y) in FIXES
    ],
    "2024_MARCH.json": {
        "timelineObjects": [
            {
                "activitySegment": {
                    "duration": {},
                    "simplifiedRawPath": {
                        "points": [
                            {"latE7": y, "lngE7": x, "timestamp": t} for t, x, y in _E7_FIXES
                        ]
                    },
                }
            }
        ]
    },
    "xyzt.geojson": make_feature(
        "LineString", [[*xy, 5, unix_time] for unix_time, xy in UNIX_FIXES]
    ),
}
_TEXT_FILES = {name: json.dumps(content) for name, content in _JSON_FILES.items()} | {
    "drive.csv": CSV,
    "drive.gpx": f"<gpx><trk><trkseg>{format_gpx_points('trkpt')}</trkseg></trk></gpx>",
    "drive.kml": f"<kml><Placemark><Track>{_KML_TRACK}</Track></Placemark></kml>",
    "drive.tcx": f"<TrainingCenterDatabase><Activity>{_TCX_LAPS}</Activity>"
    "</TrainingCenterDatabase>",
    "drive.geojsonl": "".join(
        f"\x1e{json.dumps(make_feature('Point', xy, time=t))}\n" for t, xy in FIXES
    ),
    "gns.nmea": "\n".join(
        map(
            format_nmea_sentence,
            [
                "GPZDA,235959,14,03,2024,00,00",
                "GNGNS,235959,6030.0,N,02457.0,E,AN,10,0.9,5,0,,",
                "GNGNS,000000,6030.0,N,02457.0,E,NN,10,0.9,5,0,,",
                "GNRMC,000000,V,,,,,,,150324,,,N",
                "GNGNS,000001,6045.0,N,02457.6,E,AA,10,0.9,5,0,,",
            ],
        )
    ),
    "ros.csv": "field.header.stamp,field.latitude,field.longitude,field.twist.x\n"
    + "".join(f"{unix_time}000000000,{y},{x},0\n" for unix_time, (x, y) in UNIX_FIXES),
}
FILES = {name: text.encode() for name, text in _TEXT_FILES.items()} | {
    "unicode.txt": CSV.replace(",", "\t").encode("utf-16"),
    "drive.fit": encode_fit([(unix_time, xy, FIT_RECORD_MESSAGE) for unix_time, xy in UNIX_FIXES]),
    "drive.zip": encode_zip({"logs/drive.csv": CSV}),
    "drive.kmz": encode_zip({"doc.kml": _TEXT_FILES["drive.kml"]}),
    "drive.xlsx": encode_workbook(
        {"Log": [["time", "lon", "lat"], *([t, *xy] for t, xy in FIXES)]}
    ),
}
