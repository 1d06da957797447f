"""Rules on convolutions."""
