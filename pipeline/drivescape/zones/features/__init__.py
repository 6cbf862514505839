"""Feature extraction and scoring for windows of road and their nearby POIs."""
