"""DSH's processes: finding them, their command lines and their output."""
