"""Marking the fixes outside the vehicle, on logs whose true mode is known at each second."""

import numpy as np
import pyarrow as pa
import pytest

from drivescape import RoadMap, read_traces
from drivescape.matching.fixes import order_fixes
from drivescape.matching.hmm.records import INVALID
from drivescape.motion.modes.detection import mark_fixes_outside_vehicle
from log_builder import LogBuilder
from map_builder import MapBuilder

WALKING_M_S = 1.35
SAMPLINGS = [(1, False), (5, True), (15, False), (60, False), (60, True)]
with_samplings = pytest.mark.parametrize(("interval_s", "has_speeds"), SAMPLINGS)


class ModeLog(LogBuilder):
    """A log with the true activity of each point. A halt continues the previous activity."""

    def __init__(self, start, activity="driving"):
        super().__init__(start)
        self.activities = [activity]

    def add_leg(self, activity, speed_m_s, *corners, halt_s=0):
        for corner in corners:
            self.drive_to(corner, speed_m_s)
        if halt_s:
            self.add_stop(halt_s)
        self.activities += [activity] * (len(self.points) - len(self.activities))
        return self

    def add_drive(self, *corners, speed_m_s=12, halt_s=0):
        return self.add_leg("driving", speed_m_s, *corners, halt_s=halt_s)

    def add_walk(self, *corners, halt_s=0):
        return self.add_leg("walking", WALKING_M_S, *corners, halt_s=halt_s)

    def advance_in_queue(self, count, step_m, speed_m_s, halt_s):
        for _ in range(count):
            x, y = self.points[-1]
            self.add_drive((x + step_m, y), speed_m_s=speed_m_s, halt_s=halt_s)
        return self


class Town:
    """Main Street on y=0, a side street on x=1000, a railway on y=500 and a motorway on y=-1000.

    The railway has a parallel road from x=4000, and the motorway has tracks in its median.
    """

    def __init__(self, directory, *, has_car_train=False):
        builder = self.builder = MapBuilder(directory)
        builder.add_road((-1000, 0), (1000, 0), (7000, 0), highway="secondary")
        builder.add_road((1000, -900), (1000, 0), (1000, 900))
        builder.add_way((-1000, 500), (7000, 500), railway="rail")
        builder.add_road((4000, 518), (7000, 518))
        builder.add_road((0, -1008), (7000, -1008), highway="motorway")
        builder.add_road((7000, -992), (0, -992), highway="motorway")
        builder.add_way((0, -1000), (7000, -1000), railway="subway")
        builder.add_way((7000, 0), (7600, 0), route="ferry", motorcar="yes")
        builder.add_road((7600, 0), (8500, 0))
        if has_car_train:
            builder.add_way((1000, 560), (3900, 560), route="shuttle_train", motorcar="yes")
        self.roads = builder.build_map(pois=False)

    def order_fixes(self, log, interval_s=5, *, has_speeds=False):
        """Return the fixes of `log`, with 2 m of noise, and the indices of their points."""
        trace = log.make_trace(self.builder, noise_m=2)
        if has_speeds:
            step_m = np.hypot(*np.diff(log.points, axis=0).T)
            trace["speed"] = np.append(step_m / np.diff(log.seconds), 0)
        rows = np.flatnonzero(np.array(log.seconds) % interval_s == 0)
        traces = read_traces(trace.iloc[rows], speed_unit="m/s" if has_speeds else None)
        return order_fixes(traces, self.roads.projection).fixes, rows

    def mark_fixes(self, log, interval_s=5, *, has_speeds=False, labels=None):
        """Return the actual and the expected mask. `labels` has an element for each point."""
        fixes, rows = self.order_fixes(log, interval_s, has_speeds=has_speeds)
        activity = None if labels is None else pa.array(labels, pa.string()).take(rows)
        actual = mark_fixes_outside_vehicle(fixes, np.array([0, len(fixes)]), activity, self.roads)
        return actual, np.array(log.activities)[rows] != "driving"

    def assert_correct(self, log, interval_s=5, **options):
        """Assert that the mask has the true periods, each end to within 20 s or one fix."""
        actual, expected = (
            np.flatnonzero(np.diff(mask, prepend=False, append=False))
            for mask in self.mark_fixes(log, interval_s, **options)
        )
        assert actual.tolist() == pytest.approx(expected.tolist(), abs=max(20 / interval_s, 1))


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return Town(tmp_path_factory.mktemp("town"))


def make_customer_visit(parked_s=120, distance_m=400):
    log = ModeLog((-500, 0)).add_drive((1000, 0), halt_s=parked_s)
    log.add_walk((1007, 7), (1007, distance_m), halt_s=1200).add_walk((1007, 7), (1000, 0))
    return log.add_drive(halt_s=parked_s).add_drive((3000, 0))


def make_train_commute():
    log = ModeLog((-500, 0)).add_drive((1000, 0), (1000, 300), halt_s=120)
    log.add_walk((1010, 495), halt_s=300).add_leg("rail", 25, (2400, 500), halt_s=40)
    return log.add_leg("rail", 25, (5000, 500), halt_s=20).add_walk((5000, 700))


def delay_labels(log, delay_s=40):
    return [log.activities[0]] * delay_s + log.activities[:-delay_s]


@with_samplings
@pytest.mark.parametrize("parked_s", [0, 120])
def test_walk_to_a_customer_and_back_is_one_period(town, parked_s, interval_s, has_speeds):
    town.assert_correct(make_customer_visit(parked_s), interval_s, has_speeds=has_speeds)


@with_samplings
def test_walks_at_both_ends_of_a_log_are_marked(town, interval_s, has_speeds):
    log = ModeLog((1007, 480), "walking").add_walk(halt_s=200).add_walk((1007, 7), (1000, 0))
    log.add_drive(halt_s=120).add_drive((3000, 0), halt_s=120).add_walk((3000, -500), halt_s=300)
    town.assert_correct(log, interval_s, has_speeds=has_speeds)


def test_walks_are_marked_off_the_map(town):
    log = make_customer_visit().add_drive(halt_s=60).add_walk((3000, 400))
    log.points = [(x, y + 300_000) for x, y in log.points]
    town.assert_correct(log)


def test_map_without_links_gives_the_same_walk(town):
    fixes, _ = town.order_fixes(make_customer_visit().add_drive(halt_s=60).add_walk((3000, 400)))
    actual, expected = (
        mark_fixes_outside_vehicle(fixes, np.array([0, len(fixes)]), None, roads)
        for roads in (RoadMap({}, {}), town.roads)
    )
    assert expected[-1]
    assert actual.tolist() == expected.tolist()


def test_position_jumps_at_the_customer_do_not_split_the_period(town):
    log = make_customer_visit()
    log.points[800:900] = [(1800, 900)] * 100
    town.assert_correct(log)


SLOW_DRIVES = {
    "steady congestion": lambda log: log.add_drive((1800, 0), speed_m_s=1.3).add_drive((3000, 0)),
    "congestion until the log ends": lambda log: log.add_drive((1800, 0), speed_m_s=1.3),
    "stop-and-go queue": lambda log: log.advance_in_queue(20, 40, 4, 20).add_drive((3000, 0)),
    "taxi rank": lambda log: log.advance_in_queue(20, 7, 1.4, 60).add_drive((3000, 0)),
    "refuse lorry in a cul-de-sac": lambda log: (
        log.advance_in_queue(12, 25, 2.5, 25).advance_in_queue(12, -25, 2.5, 25).add_drive((0, 0))
    ),
    "sweeper along both kerbs": lambda log: log.add_drive(
        (1000, 3), (1600, 3), (1600, -3), (1000, -3), speed_m_s=1.5
    ).add_drive((0, 0)),
    "lap of a car park": lambda log: log.add_drive(
        (1030, 30), (1130, 30), (1130, 90), (1030, 90), (1000, 0), speed_m_s=1.8
    ).add_drive((3000, 0)),
    "tractor in a field": lambda log: log.add_drive(
        *[(x, 50 + 10 * row) for row in range(8) for x in (1050, 1300)], (1000, 0), speed_m_s=1.6
    ).add_drive((3000, 0)),
}


@with_samplings
@pytest.mark.parametrize("name", SLOW_DRIVES)
def test_slow_driving_is_not_marked(town, name, interval_s, has_speeds):
    log = SLOW_DRIVES[name](ModeLog((-500, 0)).add_drive((1000, 0)))
    town.assert_correct(log, interval_s, has_speeds=has_speeds)


@pytest.mark.parametrize(
    "log",
    [
        ModeLog((1500, 100)).add_drive((1500, 400), (2200, 400), speed_m_s=1.4),
        ModeLog((0, -1014)).add_drive((2000, -1014)).add_drive((2600, -1014), speed_m_s=1.3),
        ModeLog((0, 9000))
        .add_drive((900, 9000))
        .add_drive((1500, 9000), speed_m_s=1.3)
        .add_drive((3000, 9000)),
        ModeLog((0, 9000)).add_drive((900, 9000)).add_drive((1500, 9000), speed_m_s=1.3),
        ModeLog((6000, 0))
        .add_drive((7000, 0), halt_s=300)
        .add_drive((7300, 90), (7600, 0), speed_m_s=1.5)
        .add_drive((8500, 0)),
    ],
    ids=["wholly slow log", "outer lane", "off the map", "off the map until the end", "slow ferry"],
)
def test_distance_from_the_centre_line_alone_is_no_evidence(town, log):
    town.assert_correct(log)


def test_drift_of_a_parked_receiver_is_not_marked(town):
    log = ModeLog((-500, 0)).add_drive((1000, 0), halt_s=3600).add_drive((3000, 0))
    knots_m = np.random.default_rng(1).normal(0, 25, (2, 121))
    drift_m = [np.interp(np.arange(3600), 30 * np.arange(121), axis) for axis in knots_m]
    log.points[126:3726] = list(np.transpose(drift_m) + np.array([1000, 0]))
    town.assert_correct(log)


@with_samplings
def test_train_ride_is_marked_with_its_walks_and_platforms(town, interval_s, has_speeds):
    town.assert_correct(make_train_commute(), interval_s, has_speeds=has_speeds)


@pytest.mark.parametrize(
    "corners",
    [
        [(4000, 512), (7000, 512)],
        [(0, -1003), (7000, -1003)],
        [(1000, -800), (1000, 900)],
        [(1000, 500), (1700, 500)],
    ],
    ids=["parallel road", "tracks in the median", "level crossing", "under a kilometre"],
)
def test_driving_near_a_railway_is_not_marked(town, corners):
    town.assert_correct(ModeLog(corners[0]).add_drive(corners[1], speed_m_s=20))


@pytest.mark.parametrize("label", [None, "rail"])
def test_car_train_is_not_marked(tmp_path, label):
    log = ModeLog((1000, 0)).add_drive((1000, 500), halt_s=600).add_drive((3900, 500), speed_m_s=20)
    town = Town(tmp_path, has_car_train=True)
    town.assert_correct(log, labels=[label] * len(log.points))


def test_metro_ride_without_fixes_is_marked_on_both_sides_of_the_gap(town):
    log = ModeLog((-500, 0)).add_drive((1000, 0), (1000, 300), halt_s=120).add_walk((1100, 450))
    log.add_gap(400, (3500, 550)).add_walk((3500, 700))
    town.assert_correct(log)


def test_queues_on_both_sides_of_a_tunnel_are_not_a_metro_ride(town):
    log = ModeLog((4000, 518)).add_drive((4500, 518)).add_drive((4900, 518), speed_m_s=1.3)
    log.add_gap(300, (6000, 518)).add_drive((6400, 518), speed_m_s=1.3).add_drive((7000, 518))
    town.assert_correct(log)


def test_late_labels_mark_a_walk_that_is_too_short_for_motion_alone(town):
    log = make_customer_visit(distance_m=60)
    assert not town.mark_fixes(log)[0].any()
    labels = delay_labels(log, 20)
    labels[330:1450] = ["stationary"] * 1120
    town.assert_correct(log, labels=labels)


@pytest.mark.parametrize(("activity", "speed_m_s"), [("cycling", 5.5), ("running", 3.5)])
@pytest.mark.parametrize("parked_s", [40, 200])
def test_labelled_cycling_and_running_are_marked(town, activity, speed_m_s, parked_s):
    log = ModeLog((-500, 0)).add_drive((1000, 0), halt_s=parked_s)
    log.add_leg(activity, speed_m_s, (1000, 900), halt_s=300).add_leg(
        activity, speed_m_s, (1000, 0)
    )
    log.add_drive(halt_s=parked_s).add_drive((3000, 0))
    town.assert_correct(log, labels=delay_labels(log))
    assert not town.mark_fixes(log)[0].any()


@pytest.mark.parametrize("label", ["walking", "running", "cycling", "rail", "stationary", "ferry"])
def test_motion_and_map_overrule_a_wrong_label(town, label):
    log = ModeLog((-500, 0)).add_drive((1000, 0), speed_m_s=14, halt_s=60)
    log.add_drive((3000, 0), speed_m_s=14)
    town.assert_correct(log, labels=[label] * len(log.points))


def test_slow_part_of_a_labelled_bicycle_ride_is_marked(town):
    log = ModeLog((0, 0), "cycling").add_leg("cycling", 5, (900, 0))
    for x in range(900, 2400, 500):
        log.add_leg("cycling", 2.4, (x + 300, 0)).add_leg("cycling", 5, (x + 500, 0))
    town.assert_correct(log, labels=log.activities)


def test_short_drive_between_labelled_walks_is_not_marked(town):
    log = (
        ModeLog((0, 200), "walking")
        .add_walk((0, 0))
        .add_drive(halt_s=30)
        .add_drive((400, 0), halt_s=30)
    )
    log.add_walk((400, 200))
    town.assert_correct(log, labels=["walking"] * len(log.points))


def test_brief_walking_label_in_congestion_is_overruled(town):
    log = SLOW_DRIVES["steady congestion"](ModeLog((-500, 0)).add_drive((1000, 0)))
    labels = list(log.activities)
    labels[300:360] = ["walking"] * 60
    town.assert_correct(log, labels=labels)


def test_fixes_without_position_or_time_are_marked_with_their_period(town):
    fixes, _ = town.order_fixes(make_customer_visit())
    offsets = np.array([0, len(fixes)])
    expected = mark_fixes_outside_vehicle(fixes, offsets, None, town.roads)
    fixes["validity"][150:200], fixes["x"][150:200] = INVALID, 0
    fixes["time_s"][220:230] = np.nan
    original = fixes.tobytes()
    assert expected[150:230].all()
    assert (mark_fixes_outside_vehicle(fixes, offsets, None, town.roads) == expected).all()
    assert fixes.tobytes() == original


def test_result_for_a_log_does_not_depend_on_other_logs(town):
    slow_log = ModeLog((1500, 100)).add_walk((1500, 400), (2200, 400))
    logs = [make_train_commute(), slow_log, make_customer_visit(), make_train_commute()]
    groups = [town.order_fixes(log)[0] for log in logs]
    groups[1:1] = [groups[0][:0], groups[0][:1]]
    expected = [
        mark_fixes_outside_vehicle(fixes, np.array([0, len(fixes)]), None, town.roads)
        for fixes in groups
    ]
    offsets = np.cumsum([0, *map(len, groups)])
    actual = mark_fixes_outside_vehicle(np.concatenate(groups), offsets, None, town.roads)
    assert actual.tolist() == np.concatenate(expected).tolist()
