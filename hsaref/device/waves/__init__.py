"""The state of running wavefronts, and their way to memory. Knows no instruction."""
