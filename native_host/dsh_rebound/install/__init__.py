"""Set-up: browsers, the bridge and the doctor."""
