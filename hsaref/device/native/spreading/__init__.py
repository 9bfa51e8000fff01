"""Running a large grid on all the cores of the host. spread.py says how."""
