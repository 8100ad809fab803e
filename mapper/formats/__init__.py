"""File formats, each in the words of its specification. Nothing here knows how reads are mapped."""
