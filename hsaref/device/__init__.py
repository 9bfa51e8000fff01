"""The simulated GPU. It sees only memory."""
