"""The dsh-rebound command."""
