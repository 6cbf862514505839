import pytest

from drivescape import DrivescapeError, read_traces

AXES = ["accel_x", "accel_y", "accel_z"]


def read_first_fix(tmp_path, header, cells="0.5,-1,9.8", **options):
    (tmp_path / "log.csv").write_text(f"time,lat,lon,{header}\n0,60,24,{cells}\n", "utf-8")
    return read_traces(tmp_path / "log.csv", **options).to_pylist()[0]


@pytest.mark.parametrize(
    "header",
    [
        "accel_x,accel_y,accel_z",
        "ax,ay,az",
        "AccX (m/s²),AccY (m/s²),AccZ (m/s²)",
        "G(x),G(y),G(z)",
        "gFx,gFy,gFz",
        "imu.linear_acceleration.x,imu.linear_acceleration.y,imu.linear_acceleration.z",
        ",".join(f"Acceleration Sensor({axis} axis)(g)" for axis in "XYZ"),
        "Longitudinal acceleration,Lateral acceleration,Vertical acceleration",
    ],
)
def test_axis_columns_are_detected_and_passed_through(tmp_path, header):
    fix = read_first_fix(tmp_path, header)
    assert [fix[name] for name in AXES] == [0.5, -1, 9.8]
    assert list(fix)[5:] == list(dict.fromkeys([*AXES, *header.split(",")]))


@pytest.mark.parametrize("header", ["gx,gy,gz", "az,el,snr", "max,may,gaz", "acc,x_acc,along"])
def test_other_sensor_columns_are_not_detected_as_axes(tmp_path, header):
    assert not read_first_fix(tmp_path, header).keys() & set(AXES)


def test_non_numeric_axis_raises_only_when_column_is_specified(tmp_path):
    assert (
        read_first_fix(tmp_path, "ax,ay,az", "1,off,3.4e38").items()
        >= {"accel_x": 1, "accel_z": None}.items()
    )
    assert read_first_fix(tmp_path, "a,b,c", columns={"accel_x": "b"})["accel_x"] == -1
    assert "accel_x" not in read_first_fix(tmp_path, "ax,ay,az", columns={"accel_x": None})
    with pytest.raises(DrivescapeError, match="not a number"):
        read_first_fix(tmp_path, "a,b,c", "1,off,3", columns={"accel_x": "b"})
