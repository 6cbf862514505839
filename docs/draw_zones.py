"""Draw zones.png, the figure of zones.md.

python docs/draw_zones.py ZONES.parquet LON LAT TITLE
"""

import sys
from pathlib import Path

import geopandas
import matplotlib.pyplot as plt
from matplotlib.lines import Line2D

HALF_WIDTH_M = 1700
HALF_HEIGHT_M = 800
# Later zones are drawn thinner and on top, so that all overlapping zones are visible.
STYLES = {
    "shopping_zone": ("Shopping", "#e69f00", 5.0),
    "tourist_zone": ("Tourist", "#009e73", 3.2),
    "public_station": ("Station", "#0072b2", 2.6),
    "motor_service_area": ("Motor service", "#cc79a7", 2.6),
    "security_zone": ("Security", "#b2182b", 1.8),
}

zones_path, lon, lat, title = sys.argv[1:]
zones = geopandas.read_parquet(zones_path).to_crs(f"+proj=aeqd +lon_0={lon} +lat_0={lat}")
figure, axes = plt.subplots(figsize=(11, 11 * HALF_HEIGHT_M / HALF_WIDTH_M))
figure.subplots_adjust(0, 0, 1, 1)
zones.plot(ax=axes, color="#c4c4c4", linewidth=0.8)
for label, (_, colour, width) in STYLES.items():
    zones[zones[label]].plot(ax=axes, color=colour, linewidth=width, capstyle="round")
legend_handles = [
    Line2D([], [], color=colour, linewidth=4, label=name) for name, colour, _ in STYLES.values()
]
axes.legend(
    handles=legend_handles, title=title, loc="lower left", framealpha=0.95, alignment="left"
)
attribution_style = {
    "ha": "right",
    "size": 8,
    "backgroundcolor": "white",
    "transform": axes.transAxes,
}
axes.text(0.992, 0.015, "© OpenStreetMap contributors", **attribution_style)
axes.set(xlim=(-HALF_WIDTH_M, HALF_WIDTH_M), ylim=(-HALF_HEIGHT_M, HALF_HEIGHT_M))
axes.set_axis_off()
figure.savefig(Path(__file__).with_name("zones.png"), dpi=110)
