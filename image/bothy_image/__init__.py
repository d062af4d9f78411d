"""What only the image runs: its first boot, its report and the trial of an update."""
