"""A chain of thought as units of text and as tokens."""
