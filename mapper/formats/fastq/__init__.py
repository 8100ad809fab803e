"""Parsing FASTQ and FASTA."""
