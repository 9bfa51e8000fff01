"""Finding out natively that the costly checks would have nothing to report. checks/screening.py says how."""
