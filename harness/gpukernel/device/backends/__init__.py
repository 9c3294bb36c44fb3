"""One module for each driver, imported on first use."""
