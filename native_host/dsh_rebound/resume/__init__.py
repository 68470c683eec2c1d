"""Getting conversations going again: after a boot, an error, the output limit or a loop."""
