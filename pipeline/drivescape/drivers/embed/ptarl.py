"""Peer and temporal-aware representation learning (PTARL; Wang et al., KDD 2018)."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from drivescape.core.arrays import Bools, Float32s, Floats, Ints
from drivescape.core.errors import require_extra
from drivescape.core.groups import find_runs, mark_run_starts, split_at_run_boundaries
from drivescape.drivers.measure.slots import Slots
from drivescape.drivers.measure.states import (
    EDGE_COUNT,
    VIEWS,
    TransitionGraphs,
    compute_state_fractions,
    normalise_edge_weights,
)
from drivescape.drivers.settings import PtarlSettings

with require_extra("torch"):
    import torch
    from torch import Tensor, nn
    from torch.optim.adam import adam

_WINDOW_SLOTS = 32  # length of truncated backpropagation through time
_SLOTS_PER_CHUNK = 16_384
_EPSILON = 1e-6
_STORED_KEYS = {"std": "spread"}  # state keys that have another name in `arrays.npz`


class _ViewLinear(nn.Module):
    """A linear layer per view, applied in one call to a tensor of (view, row, feature)."""

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        weight = torch.randn(len(VIEWS), input_size, output_size) / input_size**0.5
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(len(VIEWS), 1, output_size))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class _CentredSigmoid(nn.Module):
    """A zero-centred sigmoid. All-positive outputs would saturate some dimensions of the state."""

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.sigmoid() - 0.5


class Ptarl(nn.Module):
    """An autoencoder per view, whose latent code is a gated recurrent state over the slots."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: PtarlSettings) -> None:
        super().__init__()
        self.settings = settings
        hidden_size = settings.hidden_size
        embedding_size = settings.embedding_size
        self.register_buffer("mean", torch.zeros(len(VIEWS), 1, EDGE_COUNT))
        self.register_buffer("std", torch.ones(len(VIEWS), 1, 1))
        self.encoder = nn.Sequential(
            _ViewLinear(EDGE_COUNT, hidden_size),
            _CentredSigmoid(),
            _ViewLinear(hidden_size, 3 * embedding_size),
        )
        self.recurrence = _ViewLinear(embedding_size, 3 * embedding_size)
        self.decoder = nn.Sequential(
            _ViewLinear(embedding_size, hidden_size),
            nn.Sigmoid(),
            _ViewLinear(hidden_size, EDGE_COUNT),
        )

    @classmethod
    def from_slots(
        cls, slots: Slots, is_training: Bools, settings: PtarlSettings, seed: int
    ) -> Self:
        """Return a network trained on the `slots` where `is_training` is true."""
        with use_torch_seed(seed):
            network = cls(settings)
            network._fit_weights(slots, np.flatnonzero(is_training), np.random.default_rng(seed))
        return network

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], settings: PtarlSettings) -> Self:
        """Return the network whose `to_arrays` produced `arrays`."""
        with use_torch_seed(0):
            network = cls(settings)
        network.load_state_dict(
            {key: torch.tensor(arrays[_STORED_KEYS.get(key, key)]) for key in network.state_dict()}
        )
        return network

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the parameters and buffers by their keys in `arrays.npz`."""
        return {
            _STORED_KEYS.get(key, key): value.numpy() for key, value in self.state_dict().items()
        }

    def embed_slots(self, slots: Slots) -> Float32s:
        """Return a row per slot: the probability view's state, then the duration view's."""
        shape = (len(slots.sequence), len(VIEWS) * self.settings.embedding_size)
        embeddings = np.empty(shape, np.float32)
        for rows in split_at_run_boundaries(slots.sequence, _SLOTS_PER_CHUNK):
            order, batch_sizes = _pack_sequences(slots.sequence[rows])
            with torch.no_grad():
                states = self._compute_states(_to_inputs(slots, rows.start + order), batch_sizes)
            embeddings[rows][order] = states.transpose(0, 1).flatten(1).numpy()
        return embeddings

    def _compute_states(self, inputs: Tensor, batch_sizes: list[int]) -> Tensor:
        """Return the state after each row of `inputs`, which are in `_pack_sequences` order.

        A slot without driving has no row, so it leaves the state unchanged.
        """
        encoded = self.encoder((inputs - self.mean) / self.std)
        if not self.settings.temporal:
            return encoded[..., : self.settings.embedding_size].tanh()
        states: list[Tensor] = []
        for time_step in encoded.split(batch_sizes, dim=1):
            input_value, input_reset, input_update = time_step.chunk(3, dim=2)
            if not states:
                # A zero initial state would make all first slots outliers.
                states.append(input_value.tanh())
                continue
            previous = states[-1][:, : time_step.shape[1]]
            hidden_value, hidden_reset, hidden_update = self.recurrence(previous).chunk(3, dim=2)
            reset_gate = (input_reset + hidden_reset).sigmoid()
            candidate = torch.addcmul(input_value, reset_gate, hidden_value).tanh()
            states.append(torch.lerp(previous, candidate, (input_update + hidden_update).sigmoid()))
        return torch.cat(states, dim=1)

    def _fit_weights(self, slots: Slots, training_rows: Ints, rng: np.random.Generator) -> None:
        """Set the input normalisation and train on the `training_rows` of `slots`."""
        sample_rows = rng.permutation(training_rows)[:_SLOTS_PER_CHUNK]
        sample_inputs = _to_inputs(slots, sample_rows)
        root_fractions = np.sqrt(compute_state_fractions(slots.graphs[sample_rows]))
        fraction_mean = root_fractions.mean(axis=0)
        fraction_std = root_fractions.std(axis=0) + 1e-3
        self.mean = sample_inputs.mean(dim=1, keepdim=True)
        self.std = (sample_inputs - self.mean).square().mean(dim=(1, 2), keepdim=True).sqrt() + 1e-3
        # The decoder is offset by the mean graph, so it learns only the residuals.
        mean_logit = self.mean.logit(eps=1e-3)
        time_index = np.unique(slots.number[training_rows], return_inverse=True)[1]
        window = time_index // _WINDOW_SLOTS
        sequence = slots.sequence[training_rows]
        driver = slots.driver[training_rows]

        def compute_batch_loss() -> Tensor:
            rows = np.flatnonzero(window == rng.choice(window))
            sequence_index = np.cumsum(mark_run_starts(sequence[rows])) - 1
            random_rank = rng.permutation(sequence_index[-1] + 1)[sequence_index]
            rows = rows[random_rank < self.settings.batch_size]
            order, batch_sizes = _pack_sequences(sequence[rows])
            rows = rows[order]
            inputs = _to_inputs(slots, training_rows[rows])
            states = self._compute_states(inputs, batch_sizes)
            reconstruction = (self.decoder(states) + mean_logit).sigmoid()
            loss = ((reconstruction - inputs) / self.std).square().mean(dim=(1, 2))
            if self.settings.peer_weight:
                graphs = slots.graphs[training_rows[rows]]
                profiles = _compute_state_profiles(graphs, fraction_mean, fraction_std)
                peer_loss = compute_peer_loss(states, profiles, time_index[rows], driver[rows])
                regulariser = peer_loss + _compute_correlation_loss(states)
                loss = loss + self.settings.peer_weight * regulariser
            return loss.sum()

        minimise_loss(self, compute_batch_loss, self.settings)


def _to_inputs(slots: Slots, rows: Ints) -> Tensor:
    """Return the normalised edge weights of `rows` as a tensor of (view, row, edge)."""
    weights = normalise_edge_weights(slots.graphs[rows], slots.step_s[rows])
    return torch.from_numpy(weights).flatten(2).transpose(0, 1)


def compute_peer_loss(states: Tensor, profiles: Tensor, time_index: Ints, driver: Ints) -> Tensor:
    """Return, per view, the similarity-weighted mean squared distance between peers' `states`.

    Peers are rows with the same `time_index` and a different `driver`. Each dimension is divided
    by its unweighted mean over the same pairs. The loss therefore cannot be reduced by scaling the
    states down, or by encoding `time_index`, which makes all peers equal.
    """
    order = np.argsort(time_index, kind="stable")
    runs = find_runs(mark_run_starts(time_index[order]))
    padded_rows = np.full((runs.run_index[-1] + 1, runs.rank.max() + 1), -1)
    padded_rows[runs.run_index, runs.rank] = order
    is_valid = padded_rows >= 0
    padded_driver = driver[padded_rows]
    is_peer = is_valid[:, :, None] & is_valid[:, None]
    is_peer &= padded_driver[:, :, None] != padded_driver[:, None]

    rows = torch.from_numpy(padded_rows)
    padded_states = states[:, rows]
    peer_mask = torch.from_numpy(is_peer).to(states.dtype)

    def compute_laplacian_form(weights: Tensor) -> Tensor:
        """Return half the mean squared pairwise difference under `weights`, per dimension."""
        laplacian = weights.sum(dim=2, keepdim=True) * padded_states - weights @ padded_states
        total = (padded_states * laplacian).sum(dim=(1, 2))
        return (total / (weights.sum() + _EPSILON)).relu() + _EPSILON

    similarity = (profiles[rows] @ profiles[rows].mT).relu().square() * peer_mask
    return (compute_laplacian_form(similarity) / compute_laplacian_form(peer_mask)).mean(dim=1)


def _compute_correlation_loss(states: Tensor) -> Tensor:
    """Return, per view, the mean squared correlation between the dimensions of `states`.

    Without this penalty, the peer loss makes all dimensions copies of the one that minimises it.
    """
    centred = states - states.mean(dim=1, keepdim=True)
    normalised = nn.functional.normalize(centred, dim=1, eps=1e-4)
    return (normalised.mT @ normalised).square().mean(dim=(1, 2))


def _compute_state_profiles(graphs: TransitionGraphs, mean: Floats, std: Floats) -> Tensor:
    """Return unit vectors of standardised state fractions. Raw fractions are nearly identical."""
    z_scores = (np.sqrt(compute_state_fractions(graphs)) - mean) / std
    return nn.functional.normalize(torch.tensor(z_scores, dtype=torch.float32), dim=1)


def _pack_sequences(sequence: Ints) -> tuple[Ints, list[int]]:
    """Return the time-major order of the rows, longest sequence first, and each step's size."""
    runs = find_runs(mark_run_starts(sequence))
    return np.lexsort((runs.run_index, -runs.size, runs.rank)), np.bincount(runs.rank).tolist()


@contextmanager
def use_torch_seed(seed: int) -> Iterator[None]:
    """Seed torch and use one thread, which is fastest at this size. Restore both on exit."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(thread_count)


def minimise_loss(
    network: nn.Module, compute_batch_loss: Callable[[], Tensor], settings: PtarlSettings
) -> None:
    """Run `settings.steps` Adam updates, so that the cost does not depend on the fleet size."""
    # `torch.optim.Adam` would import torch's compiler, which takes two seconds.
    parameters = list[Tensor](network.parameters())
    first_moments = [torch.zeros_like(parameter) for parameter in parameters]
    second_moments = [torch.zeros_like(parameter) for parameter in parameters]
    step_counts = [torch.zeros(()) for _ in parameters]
    for _ in range(settings.steps):
        gradients = torch.autograd.grad(compute_batch_loss(), parameters, materialize_grads=True)
        with torch.no_grad():
            adam(
                params=parameters,
                grads=[gradient.contiguous() for gradient in gradients],
                exp_avgs=first_moments,
                exp_avg_sqs=second_moments,
                max_exp_avg_sqs=[],
                state_steps=step_counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=settings.learning_rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
