"""The ways of restarting DSH, behind one interface."""
