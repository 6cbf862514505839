"""PTARL embeddings, and the baselines against which they are evaluated."""
