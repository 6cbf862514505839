"""HTML reports, maps and plots."""
