import osmnx
import pytest

from drivescape import RoadMap


@pytest.mark.parametrize("projected", [False, True])
def test_osmnx_round_trip_preserves_links(helsinki, projected):
    def summarise_links(roads):
        links = roads.links.to_pandas()
        links["directions"] = links.forward_allowed.astype(int) + links.backward_allowed
        columns = ["way_id", "length_m", "directions", "road_class", "name", "access", "tunnel"]
        return links[columns].round(2).sort_values(columns).reset_index(drop=True)

    graph = helsinki.to_osmnx()
    roads = RoadMap.from_osmnx(osmnx.project_graph(graph) if projected else graph)
    assert summarise_links(roads).equals(summarise_links(helsinki))


@pytest.mark.parametrize("simplify", [False, True])
def test_from_osmnx_reads_simplified_and_unsimplified_graphs(map_builder, simplify):
    map_builder.add_road((0, 0), (50, 20), (100, 0), name="A")
    map_builder.add_road((100, 0), (200, 0), name="B", highway="tertiary")
    map_builder.add_road((200, 0), (200, 100), oneway="yes")
    map_builder.add_road((200, 0), (300, 0))
    graph = osmnx.graph_from_xml(map_builder.write_extract(), simplify=simplify, retain_all=True)
    links = RoadMap.from_osmnx(graph).links.to_pandas()
    assert len(links) == (3 if simplify else 5)
    assert links.length_m.sum() == pytest.approx(407.7, abs=0.1)
    assert links.way_id[~links.backward_allowed].tolist() == [3]
