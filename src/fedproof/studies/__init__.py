"""Studies turn one spec into many runs, and their outcomes into one answer."""
