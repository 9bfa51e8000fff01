"""Plain data that the device, the runtimes and their users share: reports, hangs and events."""
