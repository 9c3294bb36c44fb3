"""Compilers and their cache. `building.build` is the way in."""
