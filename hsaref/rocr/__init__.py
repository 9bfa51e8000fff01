"""ROCr's library and the system's, as the hardware backend and the virtual driver both need them."""
