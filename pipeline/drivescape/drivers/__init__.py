"""Driver assessment: harsh events, speeding, risk indices, embeddings, scores and risky areas."""
