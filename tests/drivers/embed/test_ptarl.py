from itertools import permutations

import numpy as np
import pytest
import torch

from drivescape.core.arrays import select_rows
from drivescape.core.groups import average_by_group
from drivescape.drivers.embed.baselines import embed_with_deepwalk, embed_with_line
from drivescape.drivers.embed.ptarl import Ptarl, compute_peer_loss
from drivescape.drivers.embed.similarity import compute_dispersion_metrics
from drivescape.drivers.measure.states import compute_state_fractions
from drivescape.drivers.settings import PtarlSettings
from simulated_fleets import measure_fleet


@pytest.fixture(scope="module")
def trip_slots(small_fleet):
    return measure_fleet(small_fleet.traces.to_pandas(), slots="trip", slot_s=90).slots


def train_network(slots, steps=60, **options):
    is_training = np.ones(len(slots.driver), bool)
    return Ptarl.from_slots(slots, is_training, PtarlSettings(steps=steps, **options), seed=0)


def test_peer_loss_equals_weighted_mean_over_peer_pairs():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(2, 9, 4))
    profiles = rng.normal(size=(9, 3))
    time_index = np.array([0, 5, 0, 0, 5, 7, 5, 0, 5])
    driver = np.array([0, 0, 1, 1, 2, 2, 3, 4, 4])
    pairs = [
        (i, j)
        for i, j in permutations(range(9), 2)
        if time_index[i] == time_index[j] and driver[i] != driver[j]
    ]
    similarities = [max(profiles[i] @ profiles[j], 0) ** 2 for i, j in pairs]
    distances = [np.square(states[:, i] - states[:, j]) for i, j in pairs]
    ratios = np.average(distances, axis=0, weights=similarities) / np.mean(distances, axis=0)
    for scale in (1, 0.1):
        scaled_states = torch.tensor(scale * states)
        loss = compute_peer_loss(scaled_states, torch.tensor(profiles), time_index, driver)
        assert loss.numpy() == pytest.approx(ratios.mean(axis=1), rel=1e-3)


def test_higher_peer_weight_reduces_peer_loss_without_collapse(trip_slots):
    root_fractions = np.sqrt(compute_state_fractions(trip_slots.graphs))
    z_scores = (root_fractions - root_fractions.mean(0)) / root_fractions.std(0)
    profiles = torch.nn.functional.normalize(torch.tensor(z_scores))
    losses = {}
    for weight in (0, 0.1, 10):
        embeddings = train_network(trip_slots, peer_weight=weight).embed_slots(trip_slots)
        states = torch.tensor(embeddings).double()[None]
        losses[weight] = compute_peer_loss(states, profiles, trip_slots.number, trip_slots.driver)
        dispersion = compute_dispersion_metrics(embeddings)
        assert dispersion["deviation"] > 0.2
        assert dispersion["effective_rank"] > 4
    assert losses[10] < losses[0.1] < losses[0]


def test_no_dimension_saturates_or_encodes_slot_number(trip_slots):
    index = np.arange(2000)
    rows = np.random.default_rng(0).integers(len(trip_slots.driver), size=len(index))
    slots = select_rows(trip_slots, rows)
    slots = slots._replace(driver=index // 10, sequence=index // 10, number=index % 10)
    embeddings = train_network(slots, steps=200).embed_slots(slots)
    assert embeddings.std(axis=0).min() > 0.1
    between_slot_variance = average_by_group(slots.number, embeddings, 10).var(axis=0)
    assert (between_slot_variance / embeddings.var(axis=0)).max() < 0.3


@pytest.mark.parametrize("temporal", [True, False])
def test_embedding_depends_only_on_earlier_slots_of_its_sequence(trip_slots, temporal):
    network = train_network(trip_slots, temporal=temporal, steps=5)
    expected = network.embed_slots(trip_slots)
    rows = np.flatnonzero(trip_slots.sequence == np.bincount(trip_slots.sequence).argmax())
    prefix_embeddings = network.embed_slots(select_rows(trip_slots, rows[:3]))
    assert prefix_embeddings == pytest.approx(expected[rows[:3]], abs=1e-5)
    suffix_embeddings = network.embed_slots(select_rows(trip_slots, rows[1:]))
    assert np.allclose(suffix_embeddings, expected[rows[1:]], atol=1e-5) != temporal


def test_state_is_unchanged_by_missing_slots(trip_slots):
    network = train_network(trip_slots, steps=5)
    slots_with_gaps = trip_slots._replace(number=trip_slots.number * 3)
    assert network.embed_slots(slots_with_gaps) == pytest.approx(network.embed_slots(trip_slots))


def test_peer_loss_input_is_limited_to_batch_size(trip_slots, monkeypatch):
    driver_counts = []

    def record_driver_count(states, profiles, time_index, driver):
        driver_counts.append(len(set(driver)))
        return compute_peer_loss(states, profiles, time_index, driver)

    monkeypatch.setattr("drivescape.drivers.embed.ptarl.compute_peer_loss", record_driver_count)
    driver = np.arange(10_000)
    slots = select_rows(trip_slots, driver % len(trip_slots.driver))
    slots = slots._replace(driver=driver, sequence=driver, number=driver * 0)
    train_network(slots, steps=3, batch_size=64)
    assert driver_counts == [64] * 3


@pytest.mark.parametrize("embed_graphs", [embed_with_deepwalk, embed_with_line])
def test_node_vectors_use_common_basis_from_training_graphs(trip_slots, embed_graphs):
    is_training = np.arange(len(trip_slots.graphs)) < 100
    graphs = trip_slots.graphs.copy()
    graphs[100:] = graphs[0]
    vectors = embed_graphs(graphs, is_training)
    assert vectors[-1] == pytest.approx(vectors[0])
    assert vectors[:100] == pytest.approx(embed_graphs(trip_slots.graphs, is_training)[:100])
    assert compute_dispersion_metrics(vectors[:100])["effective_rank"] > 4


def test_effective_rank_is_one_for_collinear_embeddings():
    embeddings = np.outer(np.random.default_rng(0).normal(size=30), [1, 2, 3])
    assert compute_dispersion_metrics(embeddings)["effective_rank"] == pytest.approx(1)
