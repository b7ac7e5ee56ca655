"""Rules that lower ops to native instructions, one module per family."""
