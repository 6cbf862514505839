import numpy as np
import pytest

from drivescape.zones.features.columns import WINDOW_COLUMNS
from drivescape.zones.training.survey_examples import Survey, list_street_segments, sample_surveys


def test_street_segments_exclude_motorways_and_service_roads(map_builder):
    map_builder.add_road((0, 0), (120, 0))
    map_builder.add_road((0, 100), (120, 100), highway="motorway")
    map_builder.add_road((0, -100), (120, -100), highway="service")
    segments = list_street_segments(map_builder.build_map())
    assert segments.centre_m == pytest.approx([20, 60, 100], abs=0.1)
    assert segments.length_m == pytest.approx([40, 40, 40], abs=0.1)
    assert segments.xy - segments.xy[0] == pytest.approx(np.c_[[0, 40, 80], [0, 0, 0]], abs=0.1)


def test_sample_oversamples_hard_negatives_and_represents_whole_network(map_builder):
    map_builder.add_road((0, 0), (2000, 0))
    for y in range(1000, 21_000, 1000):
        map_builder.add_road((0, y), (10_000, y))
    for x in range(0, 2000, 20):
        map_builder.add_node((x, 10), shop="clothes", name=f"Shop {x}")
    roads = map_builder.build_map()
    segments = list_street_segments(roads)
    truth = (segments.link_id == 0) & (segments.centre_m < 1000)
    (sample,) = sample_surveys("town", roads, [Survey("test", "shopping_zone", segments, truth)])

    is_original = ~sample.has_dropout
    assert is_original.sum() < len(truth) / 4
    assert sample.length_m[is_original & sample.truth].sum() == pytest.approx(1000, rel=0.03)
    assert sample.length_m[is_original & ~sample.truth].sum() == pytest.approx(201_000, rel=0.1)
    shop_density = sample.examples.features.by_window[:, WINDOW_COLUMNS.shops_150m]
    assert (is_original & (shop_density > 0)).sum() == (segments.link_id == 0).sum()
    assert shop_density[sample.has_dropout].mean() < 0.7 * shop_density[is_original].mean()
