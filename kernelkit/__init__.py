"""One kernel source for the CPU and the GPU. Internal to Sphyra: nothing here is public API."""

__all__: list[str] = []
