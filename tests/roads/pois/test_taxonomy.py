import pytest

from drivescape.roads.pois.taxonomy import NO_CATEGORY, Taxonomy


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ("shop=clothes", "clothes_shop"),
        ("Retail > Fashion Retail > Clothing Store", "clothes_shop"),
        ("thai_restaurant", "restaurant"),
        ("Furniture Store", "home_shop"),
        ("Café", "cafe"),
        ("Hotels", "hotel"),
        ("point_of_interest;train_station", "rail_station"),
        ("station", None),
        ("yes", None),
    ],
)
def test_classify_label_maps_external_labels_to_categories(text, category):
    taxonomy = Taxonomy.load()
    expected = list(taxonomy.categories).index(category) if category else NO_CATEGORY
    assert taxonomy.classify_label(text) == expected


def test_built_in_taxonomy_has_100_to_120_categories():
    assert 100 <= len(Taxonomy.load().categories) <= 120
