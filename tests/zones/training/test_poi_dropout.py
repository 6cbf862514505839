import numpy as np
import pytest

from drivescape.zones.training.poi_dropout import apply_poi_dropout


def test_poi_dropout_removes_more_shops_than_eateries_or_stops(helsinki):
    def count_pois(roads, categories):
        return roads.pois["category"].to_pandas().isin(categories).sum()

    def measure_retention(roads, *categories):
        return count_pois(roads, categories) / count_pois(helsinki, categories)

    roads = apply_poi_dropout(helsinki, 0.25, seed=0)
    shop_retention = measure_retention(roads, "clothes_shop", "other_shop", "hairdresser")
    assert shop_retention == pytest.approx(0.25, abs=0.07)
    assert measure_retention(roads, "restaurant", "cafe") == pytest.approx(0.48, abs=0.07)
    assert measure_retention(roads, "bus_stop", "tram_stop") > 0.7
    uniform_roads = apply_poi_dropout(helsinki, 0.25, seed=0, uniform=True)
    assert measure_retention(uniform_roads, "restaurant", "cafe") < 0.33


def test_clustered_dropout_keeps_or_drops_most_shops_of_a_street(map_builder):
    map_builder.add_road((0, 0), (0, 24_000))
    for street, shop in np.ndindex(60, 20):
        map_builder.add_node((shop, 400 * street), shop="clothes", name=f"{street} {shop}")
    roads = apply_poi_dropout(map_builder.build_map(), 0.3, seed=0, clustered=True)
    streets = [int(name.split()[0]) for name in roads.pois["name"].to_pylist()]
    fractions = np.bincount(streets, minlength=60) / 20
    assert fractions.mean() == pytest.approx(0.3, abs=0.1)
    assert fractions.std() > 0.2  # independent dropout gives 0.1
