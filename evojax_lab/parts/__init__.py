"""Settings, the parts that hold them, and users' own code."""
