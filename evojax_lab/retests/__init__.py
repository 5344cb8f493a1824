"""The agents that a run stored, living again: champions, and tests in environments that evolution never saw."""
