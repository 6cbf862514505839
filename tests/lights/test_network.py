import numpy as np
import pytest
from scipy.special import log_softmax

from drivescape.lights.network import NO_LIGHT, LayerSpec, PatchBatch, PatchNetwork

LAYER_SPECS = (LayerSpec(4, 2, 6), LayerSpec(2, 1, 6), LayerSpec(2, 1, 8))


def make_batch(rng, patch_count):
    """Return noise patches whose class is the index of their bright channel, or NO_LIGHT."""
    classes = rng.integers(0, NO_LIGHT + 1, patch_count)
    patches = rng.integers(0, 120, (patch_count, 8, 8, 3), np.uint8)
    for channel in range(NO_LIGHT):
        patches[classes == channel, 2:6, 2:6, channel] += 130
    box_values = np.where(classes == NO_LIGHT, np.nan, classes / 2)
    return PatchBatch(patches, classes, np.tile(box_values[:, None], 4).astype(np.float32))


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    network = PatchNetwork.from_layer_specs(LAYER_SPECS, rng)
    batch = make_batch(rng, 20)
    batch.encoded_boxes[:] = np.nan
    output_weights = network.layers[-1].weights
    output_weights[:] = rng.normal(0, 0.5, output_weights.shape)  # zeros block the gradient

    def compute_loss():
        logits, _ = network.predict_patches(batch.patches)
        log_probabilities = log_softmax(logits.astype(float), axis=1)
        true_class_terms = log_probabilities[np.arange(20), batch.classes]
        return -(0.99 * true_class_terms + 0.01 * log_probabilities.mean(axis=1)).mean()

    gradients = network.compute_gradients(batch)
    for parameter, gradient in zip(network.parameters, gradients, strict=True):
        step = 1e-3 * gradient / np.linalg.norm(gradient)
        initial_loss = compute_loss()
        parameter[:] += step
        assert compute_loss() - initial_loss == pytest.approx(np.sum(step * gradient), rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_train_copy_learns_classes_and_boxes_without_mutating_original(seed):
    rng = np.random.default_rng(seed)
    network = PatchNetwork.from_layer_specs(LAYER_SPECS, rng)
    test_batch = make_batch(rng, 100)
    batches = (make_batch(rng, 32) for _ in range(150))
    trained = network.train_copy(batches, step_count=150, learning_rate=0.05)
    logits, encoded_boxes = trained.predict_patches(test_batch.patches)
    assert (logits.argmax(axis=1) == test_batch.classes).mean() > 0.95
    assert np.nanmean(np.abs(encoded_boxes - test_batch.encoded_boxes)) < 0.15
    untrained_logits, _ = network.predict_patches(test_batch.patches)
    assert (untrained_logits.argmax(axis=1) == test_batch.classes).mean() < 0.6
