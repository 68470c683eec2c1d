"""Which turn to continue, when and with what words. Pure decisions."""
