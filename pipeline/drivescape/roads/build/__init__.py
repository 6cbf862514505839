"""Building a map's tables and search arrays from OSM objects or an osmnx graph."""
