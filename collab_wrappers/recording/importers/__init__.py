"""Importers for the CSV files and data frames that third-party trackers produce."""
