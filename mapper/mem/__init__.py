"""BWA-MEM as batch kernels, a stage to a file. `mapper.mem.pipeline` puts them in order."""
