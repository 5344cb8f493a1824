"""Replays of the `forage` model: a stored animat's lifetime, or a policy's, is lived again and drawn."""
