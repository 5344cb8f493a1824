"""A study, its file, and the bundled ones."""
