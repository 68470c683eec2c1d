"""DSH's files: profiles, patch files, plugins, credentials and locks."""
