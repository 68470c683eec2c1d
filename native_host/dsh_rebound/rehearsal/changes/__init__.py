"""Tracking what has changed on disk since the last good boot."""
