"""Machine code for `kernelkit.language`. Only the compiler process imports this package."""
