"""Repairing a profile that does not boot: diagnosis, safe mode and rollback."""
