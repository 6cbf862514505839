"""Self Discipline Learning (SDL) clustering, and its applications to tables and road links."""
