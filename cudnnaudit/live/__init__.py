"""The only code that touches torch, NVML or libcudnn, or starts a program."""
