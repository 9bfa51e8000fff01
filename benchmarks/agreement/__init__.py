"""The native engine and the reference engine must agree bit for bit, on random programs and instruction streams."""
