"""The public functions of `align`: their arguments, their planning on the host, and their kernels."""
