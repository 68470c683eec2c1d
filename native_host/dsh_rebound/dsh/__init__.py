"""The only Python code that knows DSH's wire format, files and page."""
