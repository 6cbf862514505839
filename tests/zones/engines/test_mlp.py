import sys

import numpy as np
import pytest
import torch

from drivescape.core.errors import DrivescapeError
from drivescape.zones.engines.mlp import MlpClassifier, MlpEngine, run_forward_pass
from drivescape.zones.engines.mlp_training import NetworkBatch
from drivescape.zones.engines.settings import MlpSettings, TrainSettings
from reference_engines import build_torch_network
from synthetic_zones import generate_samples, make_tiny_settings


@pytest.fixture
def paper_network():
    batch = NetworkBatch(np.array([[20, 23, 25, 5]]), 1, 0.1, np.random.default_rng(0))
    return MlpClassifier(*batch.extract_layers(0, 0), search_f1=np.zeros((1, 1)))


def test_paper_network_parameter_count_matches_table_4(paper_network):
    assert MlpEngine("unified").count_classifier_parameters(paper_network) == (1213, 2)


def test_forward_pass_matches_torch(paper_network):
    beliefs = np.random.default_rng(1).normal(0, 5, (30, 20))
    expected = build_torch_network(paper_network.layers)(torch.tensor(beliefs).float()).sigmoid()
    assert run_forward_pass(paper_network, beliefs) == pytest.approx(
        expected.detach().numpy(), abs=1e-5
    )


def test_batched_training_matches_torch_adam():
    rng = np.random.default_rng(0)
    widths = np.array([[4, 9, 9, 2], [4, 3, 7, 2], [4, 6, 5, 2]])
    batch = NetworkBatch(widths, 2, 0.01, rng)
    reference = build_torch_network(batch.extract_layers(1, 2))
    adam = torch.optim.Adam(reference.parameters(), lr=0.01)
    for step in range(20):
        if step == 10:
            batch.retain_candidates(np.array([True, False, True]))
            batch.learning_rates[1] /= 5
            adam.param_groups[0]["lr"] /= 5
        inputs = torch.tensor(rng.normal(size=(2, 4, 16))).float()
        labels = (inputs[:, :2] > 0.5).float()
        batch.train_batch(inputs, labels, 0.3 + 0.4 * labels, l2=0.05)
        z = reference(inputs[1].T).sigmoid()
        y = labels[1].T
        loss = -(0.7 * y * z.log() + 0.3 * (1 - y) * (1 - z).log()).sum(dim=1).mean()
        adam.zero_grad()
        (loss + 0.05 / 2 * sum(p.square().sum() for p in reference.parameters())).backward()
        adam.step()
    for actual, linear in zip(batch.extract_layers(1, 1), reference[::2], strict=True):
        expected = torch.column_stack([linear.weight, linear.bias]).detach().numpy()
        assert actual == pytest.approx(expected, abs=1e-5)


def test_width_search_selects_best_of_12_by_12_grid():
    settings = TrainSettings(mlp=MlpSettings(search_epochs=10, epochs=1, learning_rate=0.005))
    (network,) = MlpEngine("unified", settings).fit(*generate_samples(45)).classifiers_
    assert network.search_f1.shape == (12, 12)
    selected_f1 = network.search_f1[(len(network.first) - 3) // 2, (len(network.second) - 3) // 2]
    assert selected_f1 == network.search_f1.max() > network.search_f1.min()


def test_plateau_decays_learning_rate_then_stops_training(monkeypatch):
    rates = []
    monkeypatch.setattr(
        NetworkBatch, "train_batch", lambda batch, *_: rates.append(batch.learning_rates.item())
    )
    settings = MlpSettings(widths=[3], patience_epochs=40, batch_size=99, learning_rate=0.5)
    MlpEngine("unified", TrainSettings(mlp=settings)).fit(*generate_samples(30))
    assert rates == pytest.approx(([0.5] * 30 + [0.1] * 20) * 2)  # The search, then the final run.


def test_fit_reports_install_command_when_torch_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "drivescape.zones.engines.mlp_training", raising=False)
    with pytest.raises(DrivescapeError, match=r"pip install 'drivescape\[torch\]'"):
        MlpEngine("unified", make_tiny_settings()).fit(*generate_samples(30))
