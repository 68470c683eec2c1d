"""The one process per user that owns every decision and all state."""
