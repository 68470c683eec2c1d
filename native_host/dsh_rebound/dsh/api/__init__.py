"""Talking to DSH. Each generation of its API has an adapter, and only that knows the wire."""
