"""Random sampling of the sizes, colours and text in a simulated scene."""

import random

import numpy as np

type Colour = tuple[float, ...]  # blue, green, red

_TEXT_CHARACTERS = "ABCDEGHKMNOPRSTU0123456789aeos"
_COMMON_PAINT_COLOURS = (
    (35, 35, 200),
    (50, 60, 170),
    (30, 120, 230),
    (40, 200, 230),
    (150, 160, 30),
    (70, 140, 30),
    (190, 110, 30),
)


class SceneSampler(random.Random):
    """A random generator for scenes. For scalars, Python's is much faster than NumPy's."""

    def sample_bernoulli(self, probability: float) -> bool:
        """Return True with `probability`."""
        return self.random() < probability

    def sample_log_uniform(self, low: float, high: float) -> float:
        """Return a value from `low` to `high` whose logarithm is uniformly distributed."""
        return low * (high / low) ** self.random()

    def sample_sign(self) -> int:
        """Return -1 or 1."""
        return self.choice((-1, 1))

    def make_numpy_rng(self) -> np.random.Generator:
        """Return a NumPy generator that is seeded from this one."""
        return np.random.default_rng(self.getrandbits(64))

    def jitter_colour(self, colour: Colour, min_gain: float = 0.7, max_gain: float = 1.2) -> Colour:
        """Return `colour` times a gain from `min_gain` to `max_gain`, with noise per channel."""
        gain = self.sample_log_uniform(min_gain, max_gain)
        return tuple(min(255, gain * value * self.uniform(0.92, 1.08)) for value in colour)

    def sample_grey(self, min_level: float, max_level: float) -> Colour:
        """Return a slightly tinted grey with a level from `min_level` to `max_level`."""
        return self.jitter_colour((1, 1, 1), min_level, max_level)

    def sample_colour(self) -> Colour:
        """Return a surface colour. The distribution is biased towards the colours of lamps."""
        if self.sample_bernoulli(0.55):
            return self.jitter_colour(self.choice(_COMMON_PAINT_COLOURS), 0.45, 1.25)
        level = self.uniform(30, 255)
        return tuple(level * self.uniform(0.25, 1) for _ in range(3))

    def sample_text(self, length: int) -> str:
        """Return `length` random letters and digits."""
        return "".join(self.choices(_TEXT_CHARACTERS, k=length))
