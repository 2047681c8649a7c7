"""Models: their profiles, engines and weights."""
