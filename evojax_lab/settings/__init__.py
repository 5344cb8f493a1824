"""Settings, the parts that hold them, and the slots of a model that hold parts. Start with `settings.part`."""
