"""A stored animat's life, or a policy's, lived again and drawn."""
