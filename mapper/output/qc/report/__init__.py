"""The HTML pages of --report. They load no other file, and have no script."""
