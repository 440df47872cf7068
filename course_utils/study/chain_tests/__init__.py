"""The tests that go beyond the core task. Each takes many chains, and gives a row for each."""
