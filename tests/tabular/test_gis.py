import geopandas
import pytest
import shapely

from drivescape.tabular.gis import read_layers
from trace_files import encode_zip


@pytest.mark.parametrize("prefix", ["", "more/"])
def test_read_layers_logs_zip_members_that_gdal_skips(tmp_path, caplog, prefix):
    geopandas.GeoDataFrame(geometry=[shapely.Point(9, 48)], crs=4326).to_file(tmp_path / "a.shp")
    members = [(file.name, file.read_bytes()) for file in tmp_path.glob("a.*")]
    (tmp_path / "one.zip").write_bytes(encode_zip(members))
    assert len(read_layers(tmp_path / "one.zip")) == 1
    assert not caplog.messages
    copies = [(prefix + name, content) for name, content in members]
    (tmp_path / "two.zip").write_bytes(encode_zip(members + copies))
    assert len(read_layers(tmp_path / "two.zip")) == 1
    assert "Excluded 1 archive member that GDAL does not open" in caplog.text
    assert f"('{prefix}a.shp')" in caplog.text


def test_read_layers_logs_placemarks_that_gdal_skips(tmp_path, caplog):
    placemark = "<Placemark><Point><coordinates>9,48</coordinates></Point></Placemark>"
    document = f"<kml><Document><!-- <Placemark> -->{placemark}</Document></kml>"
    (tmp_path / "a.kmz").write_bytes(encode_zip({"doc.kml": document, "files/b.kml": document}))
    assert sum(len(layer.source_table.table) for layer in read_layers(tmp_path / "a.kmz")) == 1
    assert "Excluded 1 feature that GDAL skips" in caplog.text
