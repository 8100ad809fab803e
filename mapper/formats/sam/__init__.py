"""SAM, BAM and CRAM, with their indexes."""
