"""One module per op family. An op's rules stand side by side."""
