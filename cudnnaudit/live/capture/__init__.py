"""Records what a running program does on the GPU: in this process, or in one that we start."""
