"""What workstation and gateway must compute alike."""
