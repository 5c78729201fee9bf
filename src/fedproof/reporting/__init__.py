"""Stored results as words, tables, figures and one HTML page."""
