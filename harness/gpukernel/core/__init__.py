"""The basic records and helpers that every other part builds on."""
