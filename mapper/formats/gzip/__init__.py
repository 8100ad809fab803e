"""DEFLATE (RFC 1951), gzip (RFC 1952) and BGZF."""
