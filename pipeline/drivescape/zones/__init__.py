"""Classification of roads into zones, such as shopping streets and station areas."""
