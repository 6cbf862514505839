"""Reading GNSS traces from files and tables into the `TRACES` contract."""
