"""Trial boots, and watching for the changes that call for one."""
