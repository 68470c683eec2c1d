"""Trial boots, their watcher, diagnosis and the last good profile."""
