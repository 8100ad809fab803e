"""The rules of bwa aln, samse and sampe: whole reads, found by backtracking over the FM-index."""
