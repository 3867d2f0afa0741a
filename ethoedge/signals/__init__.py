"""Sensors and units, windows, features and faults: what workstation and gateway must compute alike."""
