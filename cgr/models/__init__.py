"""Talking to models: what a name means (`spec`), servers (`client`, `wire`) and the embedded engine."""
