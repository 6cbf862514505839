import numpy as np
import pytest

from drivescape.lights.annotations import read_examples
from drivescape.lights.training import TrainingRound, pretrain_model
from simulated_signals import write_clip


def test_pretrain_model_is_deterministic(tmp_path):
    examples = read_examples([write_clip(tmp_path, [0])], pytest.fail)
    rounds = [
        TrainingRound(real_scene_count=1, simulated_scene_count=6, step_count=2, learning_rate=0.01)
    ]
    first, second = (pretrain_model(examples, pytest.fail, rounds) for _ in range(2))
    np.testing.assert_equal(first.verifier.to_arrays(), second.verifier.to_arrays())
