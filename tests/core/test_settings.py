import pytest

from drivescape import DrivescapeError
from drivescape.core.settings import read_yaml
from drivescape.matching.settings import MatchSettings

ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_yaml_decodes_common_encodings(tmp_path, encoding):
    (path := tmp_path / "params.yaml").write_text("name: Café – Süd\n", encoding)
    assert read_yaml(path) == {"name": "Café – Süd"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("match: " + "[" * 50_000, "nested too deeply"),
        ("match: &own [*own]", "nested too deeply"),
        (ALIASES, "over 1,000,000 values"),
        ("match:\n  noise_m: 3\n  noise_m: 4", "line 3: 'noise_m' is given twice"),
        ("match:\n\tnoise_m: 3", "line 2"),
        ("match: {noise_m: 2024-13-45}", "month"),
        ("match: {max_gap_s: 1.0e+200}", "match.max_gap_s"),
    ],
    ids=lambda value: value[:16],
)
def test_invalid_yaml_raises_single_line_error(tmp_path, text, message):
    (path := tmp_path / "params.yaml").write_text(text)
    with pytest.raises(DrivescapeError, match=message) as error_info:
        MatchSettings.load(path)
    assert "\n" not in str(error_info.value)
