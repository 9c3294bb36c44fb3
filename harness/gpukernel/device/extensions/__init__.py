"""Calls the launchers of torch extensions: through the stand-in for its headers, or else through torch."""
