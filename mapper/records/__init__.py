"""From alignments to SAM and BAM."""
