"""The XLA back end: it compiles whole functions, through JAX, for GPUs, TPUs and CPUs."""
