"""Restart DeepSeek Harness with one click and lose nothing."""

__version__ = "0.1.1"
