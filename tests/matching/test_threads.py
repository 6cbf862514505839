import signal
import threading
from unittest.mock import Mock

import pandas as pd
import pytest

from drivescape import annotate, match, read_traces
from drivescape.matching import api, threads
from match_helpers import simulate_corrupted_fleet
from polling import wait_until


@pytest.fixture(scope="module")
def corrupted_fleet(helsinki):
    return simulate_corrupted_fleet(helsinki, seed=0)


def test_sigint_cancels_long_search(helsinki, corrupted_fleet, monkeypatch):
    """The search is cancelled as soon as it moves to a worker thread, so it decodes nothing."""
    decode_paths = api.decode_paths
    path_sizes = []

    def decode_after_interrupt(graph, params, workspace, observations, observation_offsets):
        if threading.current_thread() is not threading.main_thread():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            wait_until(lambda: workspace.counters["is_cancelled"][0])
        paths = decode_paths(graph, params, workspace, observations, observation_offsets)
        path_sizes.append(len(paths))
        return paths

    match(corrupted_fleet, helsinki)
    monkeypatch.setattr(api, "decode_paths", decode_after_interrupt)
    monkeypatch.setattr(api, "_MAX_UNINTERRUPTIBLE_LABELS", 0)
    with pytest.raises(KeyboardInterrupt):
        match(corrupted_fleet, helsinki)
    wait_until(lambda: len(path_sizes) == 2)
    assert path_sizes == [0, 0]


@pytest.mark.parametrize("label_budget", [0, 2000, 6000])
def test_result_is_unchanged_when_search_resumes_in_thread(
    helsinki, corrupted_fleet, monkeypatch, label_budget
):
    expected = match(corrupted_fleet, helsinki)
    run_in_threads = Mock(wraps=api.run_in_threads)
    monkeypatch.setattr(api, "_MAX_UNINTERRUPTIBLE_LABELS", label_budget)
    monkeypatch.setattr(api, "run_in_threads", run_in_threads)
    assert match(corrupted_fleet, helsinki) == expected
    assert run_in_threads.called


@pytest.mark.parametrize("function", [match, annotate])
@pytest.mark.parametrize("is_sorted_by_time", [False, True])
def test_result_is_independent_of_workers_and_batch_size(
    helsinki, corrupted_fleet, function, is_sorted_by_time, monkeypatch
):
    monkeypatch.setattr(threads, "_MIN_BATCH_FIXES", 10)
    traces = read_traces(corrupted_fleet)
    if is_sorted_by_time:
        traces = read_traces(traces.sort_by("time").drop_columns("row"))
    expected = function(traces, helsinki, workers=1)

    threaded = function(traces, helsinki, workers=3)
    assert threaded.routes["trace_id"].num_chunks > 2
    for name in vars(expected).keys() - {"labels"}:
        pd.testing.assert_frame_equal(
            getattr(threaded, name).to_pandas(), getattr(expected, name).to_pandas()
        )

    monkeypatch.setattr(threads, "_MAX_BATCH_FIXES", 100)
    batched = function(traces, helsinki, workers=1)
    assert batched.routes["trace_id"].num_chunks > 2
    assert batched.fixes["link_id"] == expected.fixes["link_id"]
    assert batched.routes == expected.routes
