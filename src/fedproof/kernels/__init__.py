"""Numeric hot paths that know nothing of federated learning."""
