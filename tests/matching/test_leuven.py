import numpy as np
import pandas as pd
import pytest

from drivescape import match
from simulated_drives import simulate_random_drive


@pytest.mark.parametrize("interval_s", [1, 10])
def test_leuven_has_same_schemas_and_similar_accuracy_as_hmm(helsinki, interval_s):
    rng = np.random.default_rng(3)
    drives = [simulate_random_drive(helsinki, rng, interval_s, 3) for _ in range(3)]
    traces = pd.concat(frame.assign(trace_id=str(index)) for index, (frame, _) in enumerate(drives))
    hmm_result = match(traces, helsinki)
    leuven_result = match(traces, helsinki, matcher="leuven")
    for name, table in vars(hmm_result).items():
        assert getattr(leuven_result, name).schema == table.schema
    true_links = np.concatenate([links for _, links in drives])
    for result in (hmm_result, leuven_result):
        assert (result.fixes["link_id"].to_numpy() == true_links).mean() > 0.8
