"""BGZF compression on the device. The format is that of RFC 1951 and RFC 1952."""
