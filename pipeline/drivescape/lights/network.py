"""A small convolutional network in NumPy that classifies patches, with its training."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.special import softmax

from drivescape.core.arrays import Float32s, Ints, make_batch_slices
from drivescape.core.progress import track_progress
from drivescape.lights.records import STATES, Pixels

NO_LIGHT = len(STATES)  # the background class, which follows the states
_CLASS_COUNT = NO_LIGHT + 1
_OUTPUT_COUNT = _CLASS_COUNT + 4  # the logits, then the encoded box
_MAX_CHUNK_PIXELS = 1 << 15  # of the patches processed together, so that they fit in the CPU cache

_TONE_CURVE = np.sqrt(np.arange(256, dtype=np.float32) / 255 + np.float32(0.01))
# From blue, green and red to brightness and two amplified opponent-colour channels.
_OPPONENT_MATRIX = np.array([[0.25, 0, -1.5], [0.45, -2, 0.75], [0.3, 2, 0.75]], np.float32)
_SUBTRACTED_MEAN_FRACTION = 0.8  # the remainder distinguishes a lit lamp from a painted surface
_MIN_STANDARD_DEVIATION = 0.06

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.03
_BOX_LOSS_WEIGHT = 0.3
_LABEL_SMOOTHING = 0.01
_ADAM_RATE_FACTOR = 0.1  # Adam's learning rate relative to Muon's
_WARM_UP_STEPS = 20


class PatchBatch(NamedTuple):
    """Patches with their training targets. A row of `encoded_boxes` is NaN if it has no target."""

    patches: Pixels
    classes: Ints
    encoded_boxes: Float32s  # as `PatchNetwork.predict_patches` returns them


class LayerSpec(NamedTuple):
    """The shape of a hidden layer."""

    kernel_size: int
    stride: int
    channel_count: int


class ConvolutionLayer(NamedTuple):
    """An unpadded convolution. The axes of `weights` are row, column, input and output channel."""

    weights: Float32s
    biases: Float32s
    stride: int

    @property
    def weight_matrix(self) -> Float32s:
        """A view of `weights` with one column per output channel."""
        return self.weights.reshape(-1, len(self.biases))

    def extract_windows(self, inputs: Float32s) -> Float32s:
        """Return the receptive field of each output position, on the last axis (im2col)."""
        patch_count, input_size, _, channel_count = inputs.shape
        kernel_size = len(self.weights)
        output_size = (input_size - kernel_size) // self.stride + 1
        patch_bytes, row_bytes, column_bytes, channel_bytes = inputs.strides
        shape = patch_count, output_size, output_size, kernel_size, kernel_size * channel_count
        window_strides = row_bytes * self.stride, column_bytes * self.stride
        strides = patch_bytes, *window_strides, row_bytes, channel_bytes
        return as_strided(inputs, shape, strides).reshape(*shape[:3], -1)

    def backpropagate_gradients(
        self, output_gradients: Float32s, input_shape: tuple[int, ...]
    ) -> Float32s:
        """Return the loss gradients at the input. `output_gradients` has a row per position."""
        kernel_size = len(self.weights)
        output_size = (input_shape[1] - kernel_size) // self.stride + 1
        if output_size == 1 and kernel_size == input_shape[1]:
            return (output_gradients @ self.weight_matrix.T).reshape(input_shape)
        input_gradients = np.zeros(input_shape, np.float32)
        for row, column in np.ndindex(kernel_size, kernel_size):
            view = input_gradients[:, row :: self.stride, column :: self.stride]
            view = view[:, :output_size, :output_size]
            view += (output_gradients @ self.weights[row, column].T).reshape(view.shape)
        return input_gradients


class _LayerInput(NamedTuple):
    """The input of a layer, which the forward pass saves for backpropagation."""

    activations: Float32s
    windows: Float32s  # one row per output position


class PatchNetwork(NamedTuple):
    """Convolutions that reduce a patch to one position, with a ReLU after each but the last."""

    layers: tuple[ConvolutionLayer, ...]

    @classmethod
    def from_layer_specs(cls, specs: Sequence[LayerSpec], rng: np.random.Generator) -> Self:
        """Return an untrained network with He-initialised hidden layers of the shapes `specs`.

        The output layer starts at zero. Random output weights give large, wrong initial outputs,
        and the fastest way to reduce that loss is to deactivate ReLUs, which never recover.
        """
        layers = []
        input_channels = 3
        for kernel_size, stride, channel_count in specs:
            sigma = np.sqrt(2 / (kernel_size * kernel_size * input_channels))
            shape = kernel_size, kernel_size, input_channels, channel_count
            weights = rng.normal(0, sigma, shape).astype(np.float32)
            layers.append(ConvolutionLayer(weights, np.zeros(channel_count, np.float32), stride))
            input_channels = channel_count
        output_layer = ConvolutionLayer(
            weights=np.zeros((1, 1, input_channels, _OUTPUT_COUNT), np.float32),
            biases=np.zeros(_OUTPUT_COUNT, np.float32),
            stride=1,
        )
        return cls((*layers, output_layer))

    @property
    def patch_size_px(self) -> int:
        """The width and height of an input patch."""
        size_px = 1
        for layer in reversed(self.layers):
            size_px = (size_px - 1) * layer.stride + len(layer.weights)
        return size_px

    @property
    def parameters(self) -> list[Float32s]:
        """Views of the weight matrix and the biases of each layer, alternating."""
        return [array for layer in self.layers for array in (layer.weight_matrix, layer.biases)]

    def predict_patches(self, patches: Pixels) -> tuple[Float32s, Float32s]:
        """Return the class logits and the encoded housing box of each of `patches`.

        An encoded box is the x and y offset and the log width and height, in candidate diameters.
        """
        outputs = np.zeros((len(patches), _OUTPUT_COUNT), np.float32)
        for rows in self._make_chunk_slices(len(patches)):
            outputs[rows], _ = self._run_forward_pass(patches[rows])
        return outputs[:, :_CLASS_COUNT], outputs[:, _CLASS_COUNT:]

    def train_copy(
        self, batches: Iterator[PatchBatch], step_count: int, learning_rate: float
    ) -> Self:
        """Return a copy of the network that is trained on `step_count` of `batches`.

        Muon updates the hidden weights, and Adam the biases and the output layer. The learning
        rate rises linearly to `learning_rate`, and falls linearly to zero over the last two thirds.
        """
        network = type(self)(
            tuple(
                layer._replace(weights=layer.weights.copy(), biases=layer.biases.copy())
                for layer in self.layers
            )
        )
        parameters = network.parameters
        output_weights = parameters[-2]
        first_moments = [np.zeros_like(parameter) for parameter in parameters]
        second_moments = [np.zeros_like(parameter) for parameter in parameters]
        for step in track_progress(range(step_count), "Fitting the verifier"):
            rate = learning_rate * min(
                (step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / step_count)
            )
            gradients = network.compute_gradients(next(batches))
            for parameter, gradient, first_moment, second_moment in zip(
                parameters, gradients, first_moments, second_moments, strict=True
            ):
                first_moment[:] += (1 - _MOMENTUM) * (gradient - first_moment)
                if parameter.ndim == 2 and parameter is not output_weights:
                    nesterov_moment = first_moment + (1 - _MOMENTUM) * (gradient - first_moment)
                    parameter[:] *= 1 - rate * _WEIGHT_DECAY
                    parameter[:] -= rate * _orthogonalise_matrix(nesterov_moment)
                else:
                    second_moment[:] += max(0.01, 1 / (step + 1)) * (gradient**2 - second_moment)
                    parameter[:] -= (
                        rate * _ADAM_RATE_FACTOR * first_moment / (np.sqrt(second_moment) + 1e-8)
                    )
        return network

    def compute_gradients(self, batch: PatchBatch) -> list[Float32s]:
        """Return the gradient of the mean loss on `batch` with respect to each of `parameters`."""
        parameter_gradients = [np.zeros_like(parameter) for parameter in self.parameters]
        weight_gradients = parameter_gradients[::2]
        bias_gradients = parameter_gradients[1::2]
        for rows in self._make_chunk_slices(len(batch.classes)):
            outputs, layer_inputs = self._run_forward_pass(batch.patches[rows])
            gradients = _compute_loss_gradients(
                outputs, batch.classes[rows], batch.encoded_boxes[rows]
            )
            gradients /= len(batch.classes)
            for index, (activations, windows) in reversed(list(enumerate(layer_inputs))):
                weight_gradients[index] += windows.T @ gradients
                bias_gradients[index] += np.ones(len(gradients), np.float32) @ gradients
                if index:
                    layer = self.layers[index]
                    gradients = layer.backpropagate_gradients(gradients, activations.shape)
                    gradients *= activations > 0
                    gradients = gradients.reshape(-1, activations.shape[-1])
        return parameter_gradients

    def _make_chunk_slices(self, patch_count: int) -> list[slice]:
        chunk_size = _MAX_CHUNK_PIXELS // self.patch_size_px**2
        return make_batch_slices(patch_count, chunk_size) if patch_count else []

    def _run_forward_pass(self, patches: Pixels) -> tuple[Float32s, list[_LayerInput]]:
        """Return the outputs for `patches`, and the input of each layer."""
        activations = _standardise_patches(patches)
        layer_inputs = []
        for layer in self.layers:
            windows = layer.extract_windows(activations)
            window_rows = windows.reshape(-1, windows.shape[-1])
            layer_inputs.append(_LayerInput(activations, window_rows))
            activations = (window_rows @ layer.weight_matrix).reshape(*windows.shape[:3], -1)
            activations += layer.biases
            if layer is not self.layers[-1]:
                np.maximum(activations, 0, out=activations)
        return activations.reshape(len(patches), -1), layer_inputs


def _standardise_patches(patches: Pixels) -> Float32s:
    """Convert `patches` to opponent colours, largely invariant to exposure, contrast and tint."""
    values = _TONE_CURVE.take(patches).reshape(-1, 3) @ _OPPONENT_MATRIX
    values = values.reshape(len(patches), -1, 3)
    pixel_count = values.shape[1]
    means = np.full(pixel_count, 1 / pixel_count, np.float32) @ values
    brightness_deviations = values[:, :, 0].std(axis=1) + np.float32(_MIN_STANDARD_DEVIATION)
    flattened = values.reshape(len(patches), -1)
    flattened -= np.tile(np.float32(_SUBTRACTED_MEAN_FRACTION) * means, pixel_count)
    flattened /= brightness_deviations[:, None]
    return flattened.reshape(patches.shape)


def _compute_loss_gradients(outputs: Float32s, classes: Ints, encoded_boxes: Float32s) -> Float32s:
    """Return the gradient of the loss with respect to `outputs`.

    The loss is the cross-entropy of the class plus the Huber loss of the box, unless that is NaN.
    """
    one_hot = np.eye(_CLASS_COUNT, dtype=np.float32)[classes]
    targets = one_hot * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / _CLASS_COUNT
    class_gradients = softmax(outputs[:, :_CLASS_COUNT], axis=1) - targets
    box_errors = np.nan_to_num(outputs[:, _CLASS_COUNT:] - encoded_boxes)
    return np.hstack([class_gradients, _BOX_LOSS_WEIGHT * np.clip(4 * box_errors, -1, 1)])


def _orthogonalise_matrix(matrix: Float32s) -> Float32s:
    """Return `matrix` with all singular values near 1, by Muon's Newton-Schulz iteration."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if is_tall else matrix) / (np.linalg.norm(matrix) + np.float32(1e-12))
    for _ in range(5):
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * gram @ gram - 4.775 * gram) @ wide
    return wide.T if is_tall else wide
