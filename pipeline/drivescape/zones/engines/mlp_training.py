"""Layer width search and training of the MLPs, with many small networks batched in one tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise, product
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.zones.engines.early_stopping import EarlyStopping, compute_loss_weights
from drivescape.zones.engines.settings import MlpSettings
from drivescape.zones.engines.training_data import BeliefSamples, BeliefTrainingData

_ADAM_BETA_1 = 0.9
_ADAM_BETA_2 = 0.999
_ADAM_EPSILON = 1e-8
_VALIDATION_INTERVAL_EPOCHS = 10


class NetworkBatch:
    """A copy of each candidate network for each of several data sets, with Adam's state.

    Narrow networks are padded with zeros. A padding unit gets no gradient, so it stays at zero.
    Tensors are indexed by data set, then candidate.
    """

    def __init__(
        self, widths: Ints, dataset_count: int, learning_rate: float, rng: np.random.Generator
    ) -> None:
        """Initialise a candidate for each row of `widths`: input, two hidden and output widths."""
        self.widths = widths
        self.learning_rates = torch.full((len(widths), 1, 1), learning_rate)
        self.tensors = _initialise_tensors(widths, dataset_count, rng)
        self._first_moments = [torch.zeros_like(tensor) for tensor in self.tensors]
        self._second_moments = [torch.zeros_like(tensor) for tensor in self.tensors]
        self._step_count = 0

    def set_output_bias(self, logits: Floats) -> None:
        """Set the bias of each output unit to its element of `logits`."""
        self.tensors[-1][:] = torch.tensor(logits)[:, None]

    def compute_logits(self, inputs: Tensor) -> Tensor:
        """Return the logits, with the shape (data sets, candidates, outputs, samples).

        `inputs` has the shape (data sets, inputs, samples).
        """
        first, first_bias, second, second_bias, output, output_bias = self.tensors
        # All candidates have the same inputs, so their first layers stack into one matrix.
        hidden = torch.baddbmm(first_bias.flatten(1, 2), first.flatten(1, 2), inputs).relu_()
        hidden = hidden.view(-1, first.shape[2], inputs.shape[2])
        hidden = torch.baddbmm(second_bias.flatten(0, 1), second.flatten(0, 1), hidden).relu_()
        logits = torch.baddbmm(output_bias.flatten(0, 1), output.flatten(0, 1), hidden)
        return logits.unflatten(0, first.shape[:2])

    def train_batch(self, inputs: Tensor, labels: Tensor, loss_weights: Tensor, l2: float) -> None:
        """Take one Adam step on the loss of equation 50.

        `labels` and `loss_weights` have the shape (data sets, outputs, samples).
        """
        for tensor in self.tensors:
            tensor.requires_grad_()
        logits = self.compute_logits(inputs)
        loss = binary_cross_entropy_with_logits(
            logits, labels[:, None].expand_as(logits), loss_weights[:, None], reduction="sum"
        )
        gradients = torch.autograd.grad(loss / inputs.shape[2], self.tensors)
        self.tensors = [tensor.detach() for tensor in self.tensors]
        # torch.optim has one learning rate per tensor, and each candidate needs a separate one.
        self._step_count += 1
        first_correction = 1 - _ADAM_BETA_1**self._step_count
        second_correction = 1 - _ADAM_BETA_2**self._step_count
        step_sizes = self.learning_rates * (second_correction**0.5 / first_correction)
        epsilon = _ADAM_EPSILON * second_correction**0.5
        for tensor, gradient, first_moment, second_moment in zip(
            self.tensors, gradients, self._first_moments, self._second_moments, strict=True
        ):
            gradient.add_(tensor, alpha=l2)
            first_moment.lerp_(gradient, 1 - _ADAM_BETA_1)
            second_moment.lerp_(gradient.square_(), 1 - _ADAM_BETA_2)
            denominator = torch.sqrt(second_moment, out=gradient).add_(epsilon)
            tensor.addcdiv_(first_moment, denominator.div_(step_sizes), value=-1)

    def retain_candidates(self, mask: Bools) -> None:
        """Remove the candidates that are not in `mask`."""
        indices = torch.from_numpy(np.flatnonzero(mask))
        self.widths = self.widths[mask]
        self.learning_rates = self.learning_rates[indices]
        for tensors in (self.tensors, self._first_moments, self._second_moments):
            tensors[:] = [tensor.index_select(1, indices) for tensor in tensors]

    def extract_layers(self, dataset_index: int, candidate: int) -> list[Floats]:
        """Return one network's unpadded layers, with a row for each unit and the bias last."""
        arrays = [tensor[dataset_index, candidate].numpy() for tensor in self.tensors]
        return [
            np.hstack([weights[:unit_count, :input_count], bias[:unit_count]])
            for weights, bias, (input_count, unit_count) in zip(
                arrays[::2], arrays[1::2], pairwise(self.widths[candidate]), strict=True
            )
        ]


def _initialise_tensors(widths: Ints, dataset_count: int, rng: np.random.Generator) -> list[Tensor]:
    """Return the weights and the bias of each layer, initialised as in `torch.nn.Linear`."""
    tensors = []
    for input_counts, unit_counts in pairwise(widths.T[:, :, None, None]):
        bias_mask = np.arange(unit_counts.max())[:, None] < unit_counts
        weight_mask = bias_mask & (np.arange(input_counts.max()) < input_counts)
        for mask in (weight_mask, bias_mask):
            values = mask * rng.uniform(-1, 1, mask.shape) / np.sqrt(input_counts)
            tensors.append(torch.tensor(values).float().repeat(dataset_count, 1, 1, 1))
    return tensors


def train_best_network(
    data: BeliefTrainingData, settings: MlpSettings, rng: np.random.Generator
) -> tuple[list[Floats], Floats]:
    """Return the layers of the best network, and the held-out F1 of each pair of hidden widths."""
    input_count = data.all_samples.beliefs.shape[1]
    output_count = data.all_samples.labels.shape[1]
    hidden_widths = sorted(set(settings.widths))
    widths = np.array(
        [(input_count, *pair, output_count) for pair in product(hidden_widths, repeat=2)]
    )
    fold_datasets = [fold.training for fold in data.folds]
    seed = rng.integers(2**63)

    def initialise_networks(dataset_count: int) -> NetworkBatch:
        initial_rng = np.random.default_rng(seed)
        return NetworkBatch(widths, dataset_count, settings.learning_rate, initial_rng)

    with _configure_torch():
        networks = initialise_networks(len(fold_datasets))
        search, _ = _train_networks(
            networks, fold_datasets, data, settings.search_epochs, settings, rng
        )
        best_candidate = np.lexsort((search.loss_at_best, -search.best_f1))[0]
        # The final network trains on all samples, in lockstep with the folds for early stopping.
        datasets = [*fold_datasets, data.all_samples]
        # It reuses the candidate's initial weights, which affect a narrow network's result.
        networks = initialise_networks(len(datasets))
        networks.retain_candidates(np.arange(len(widths)) == best_candidate)
        _, layers = _train_networks(networks, datasets, data, settings.epochs, settings, rng)
    return layers, search.best_f1.reshape(len(hidden_widths), len(hidden_widths))


def _train_networks(
    networks: NetworkBatch,
    datasets: list[BeliefSamples],
    data: BeliefTrainingData,
    max_epochs: int,
    settings: MlpSettings,
    rng: np.random.Generator,
) -> tuple[EarlyStopping, list[Floats]]:
    """Train `networks` on `datasets`, which start with the training samples of each fold.

    Returns the candidates' scores, and the first candidate's best layers on the last data set.
    """
    candidate_count = len(networks.widths)
    # Start at the optimal constant prediction. A random bias often predicts only positives, whose
    # F1 on a rare label is high enough for early stopping to select it.
    prevalence = data.all_samples.labels.mean(axis=0)
    alpha = data.positive_weight
    networks.set_output_bias(np.log(alpha * prevalence / ((1 - alpha) * (1 - prevalence))))
    stopping = EarlyStopping(data.held_out_labels, data.positive_weight, candidate_count)
    active = np.arange(candidate_count)
    last_decay = np.zeros(candidate_count, int)
    held_out_inputs = _pad_held_out_inputs(data, len(datasets))
    for epoch in range(1, max_epochs + 1):
        for batch in _iterate_batches(datasets, data.positive_weight, settings.batch_size, rng):
            networks.train_batch(*batch, settings.l2)
        if epoch % _VALIDATION_INTERVAL_EPOCHS and epoch < max_epochs:
            continue
        confidence = _predict_held_out(networks, held_out_inputs, data)
        is_best = stopping.record_step(epoch, active, confidence)
        if is_best[0] and active[0] == 0:
            layers = networks.extract_layers(dataset_index=-1, candidate=0)
        last_improvement = stopping.last_improvement[active]
        plateau_epochs = epoch - np.maximum(last_improvement, last_decay[active])
        should_decay = plateau_epochs >= settings.patience_epochs / 2
        networks.learning_rates[torch.from_numpy(should_decay)] /= settings.learning_rate_divisor
        last_decay[active[should_decay]] = epoch
        should_continue = epoch - last_improvement < settings.patience_epochs
        if not should_continue.any():
            break
        networks.retain_candidates(should_continue)
        active = active[should_continue]
    return stopping, layers


def _predict_held_out(networks: NetworkBatch, inputs: Tensor, data: BeliefTrainingData) -> Floats:
    """Return the confidences on all folds' held-out samples, as (candidates, samples, labels)."""
    confidence = networks.compute_logits(inputs).sigmoid().transpose(2, 3).numpy()
    unpadded = [
        confidence[index, :, : len(fold.held_out.labels)] for index, fold in enumerate(data.folds)
    ]
    return np.concatenate(unpadded, axis=1)


def _iterate_batches(
    datasets: list[BeliefSamples],
    positive_weight: Floats,
    batch_size: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Return one epoch of beliefs, labels and loss weights. Shorter `datasets` wrap around."""
    max_size = max(len(samples.labels) for samples in datasets)
    batch_count = ceil(max_size / batch_size)
    shape = (batch_count, ceil(max_size / batch_count))
    shuffled = [
        (samples, np.resize(rng.permutation(len(samples.labels)), shape)) for samples in datasets
    ]
    beliefs = np.stack([samples.beliefs[rows] for samples, rows in shuffled], axis=1)
    labels = np.stack([samples.labels[rows] for samples, rows in shuffled], axis=1)
    inputs, targets, weights = (
        torch.from_numpy(np.ascontiguousarray(array.swapaxes(2, 3), np.float32))
        for array in (beliefs, labels, compute_loss_weights(labels, positive_weight))
    )
    return zip(inputs, targets, weights, strict=True)


def _pad_held_out_inputs(data: BeliefTrainingData, dataset_count: int) -> Tensor:
    """Return the folds' held-out beliefs as a zero-padded (data sets, inputs, samples) tensor."""
    max_size = max(len(fold.held_out.labels) for fold in data.folds)
    inputs = torch.zeros(dataset_count, data.all_samples.beliefs.shape[1], max_size)
    for index, fold in enumerate(data.folds):
        inputs[index, :, : len(fold.held_out.labels)] = torch.tensor(fold.held_out.beliefs.T)
    return inputs


@contextmanager
def _configure_torch() -> Iterator[None]:
    """Limit torch to one thread, so that sums do not depend on the CPU count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    # L2 decays the weights of dead units to subnormal values, on which arithmetic is slow.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(thread_count)
