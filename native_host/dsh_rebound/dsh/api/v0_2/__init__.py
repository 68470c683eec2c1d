"""The adapter for DSH 0.2."""
