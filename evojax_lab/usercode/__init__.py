"""A user's code: naming it, checking what it returns, and telling whether it has changed."""
