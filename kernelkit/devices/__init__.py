"""The CPU and the GPU behind one interface: memory, launches and worker threads."""
