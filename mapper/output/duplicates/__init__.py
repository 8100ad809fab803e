"""Marking duplicates by the rules of Picard's MarkDuplicates."""
