"""Geometry in tables: WKB, GeoParquet metadata, GeoPackage layers and GeoPandas frames."""
