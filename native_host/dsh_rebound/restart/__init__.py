"""The phases of a restart, its journal and its approvals."""
