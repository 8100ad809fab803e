"""Writing CRAM 3.0."""
