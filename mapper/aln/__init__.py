"""bwa aln, samse and sampe as batch kernels. They align whole reads by backtracking over the FM-index."""
