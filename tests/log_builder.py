"""A GPS log that is built leg by leg, in the metric coordinates of a MapBuilder."""

import math

import numpy as np


class LogBuilder:
    def __init__(self, start, time_s=0):
        self.points = [start]
        self.seconds = [time_s]

    def drive_to(self, destination, speed_m_s=10):
        count = round(math.dist(self.points[-1], destination) / speed_m_s)
        for point in np.linspace(self.points[-1], destination, count + 1)[1:]:
            self.add_gap(1, point)
        return self

    def add_stop(self, duration_s, interval_s=1):
        """Append a stop. If `interval_s` is None, it is a sampling gap with no fixes."""
        for _ in range(duration_s // (interval_s or duration_s)):
            self.add_gap(interval_s or duration_s, self.points[-1])
        return self

    def add_gap(self, duration_s, point):
        self.points.append(tuple(point))
        self.seconds.append(self.seconds[-1] + duration_s)
        return self

    def make_trace(self, map_builder, noise_m=1.5):
        noise = np.random.default_rng(0).normal(0, noise_m, (len(self.points), 2))
        return map_builder.make_trace(self.points + noise, self.seconds)
