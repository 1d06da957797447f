"""Results for programs. Keys may be added; none changes its meaning within a schema version."""
