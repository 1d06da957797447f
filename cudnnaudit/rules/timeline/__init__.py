"""Rules on what an idle GPU waits for."""
