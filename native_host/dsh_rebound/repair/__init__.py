"""The ways back from a profile that does not boot: diagnosis, safe mode and rollback."""
