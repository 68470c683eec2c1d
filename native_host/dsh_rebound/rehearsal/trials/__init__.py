"""Booting a scratch copy of DSH and judging the result."""
