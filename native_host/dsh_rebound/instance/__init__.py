"""One DSH home and profile: its state machine, its journal, and our connection to it."""
