"""BWA-MEM as batch kernels, with one stage in each file. `mapper.mem.pipeline` runs them in order."""
