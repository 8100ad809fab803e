"""BWA-MEM as batch kernels, a stage to a file. `mapper.pipeline` puts them in order."""
