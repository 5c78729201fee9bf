"""Published studies, run again. Each has its spec files and published figures in setups/, and its tests in claims/."""
