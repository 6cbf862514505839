"""Learning to predict the scores that a user assigns to drivers or trips."""
