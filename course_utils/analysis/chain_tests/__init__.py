"""The stored rows of the tests that a study can add, and their summaries and tables."""
