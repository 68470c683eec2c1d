"""What every other package uses: errors, files, paths, settings and redaction."""
