"""One module per metric, with one definition for every environment."""
