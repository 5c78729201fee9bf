"""The spec of an experiment, running it, and the results folder."""
