"""What is known: GPUs, what cuDNN supports, autotuning trials and verdicts."""
