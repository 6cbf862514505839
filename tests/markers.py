"""Private values to plant in a project, and a search for them in stored files."""

import struct

import pandas as pd
import pyarrow.parquet as pq

DRIVER_ID = "marker-driver"
POI_NAME = "Marker Emporium"
LATITUDE = 60.171234567
MARKERS = {
    "driver id": [DRIVER_ID.encode()],
    "POI": [POI_NAME.encode()],
    "position": [str(LATITUDE).encode(), struct.pack("<d", LATITUDE)],
    "page": [b"<html"],  # pages compress their data, so any page counts as a match
}


def write_pois(path):
    """Write a grid of POIs over central Helsinki, so that labelled sections have some."""
    rows = [
        (f"{POI_NAME} {row}-{column}", "fuel", 60.166 + row * 0.003, 24.937 + column * 0.004)
        for row in range(4)
        for column in range(4)
    ]
    pd.DataFrame(rows, columns=["name", "category", "lat", "lon"]).to_csv(path, index=False)


def write_log(path, simulated_traces_path):
    """Write one simulated drive as a user's log, with the marker id and position."""
    fleet = pd.read_parquet(simulated_traces_path)
    drive = fleet.loc[fleet.trace_id == fleet.trace_id[0], ["time", "lat", "lon"]]
    drive.loc[(drive.lat - LATITUDE).abs().idxmin(), "lat"] = LATITUDE
    path.parent.mkdir(parents=True)
    drive.assign(driver_id=DRIVER_ID).to_csv(path, index=False)


def find_markers(directory):
    """Return the names of the markers in any file under `directory`. Parquet is decoded."""
    found = set()
    for path in filter(lambda path: path.is_file(), directory.rglob("*")):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            content += repr(pq.ParquetFile(path).read().to_pydict()).encode()
        found |= {name for name, forms in MARKERS.items() if any(f in content for f in forms)}
    return found
