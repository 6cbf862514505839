"""Traffic-light detection in images, with SDL subspaces as the colour model."""
