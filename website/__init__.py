"""The static site: the lessons with their saved outputs, the docs, and an API reference."""
