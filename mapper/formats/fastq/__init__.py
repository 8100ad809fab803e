"""FASTQ and FASTA."""
