"""A Flower app that fedproof guards."""
