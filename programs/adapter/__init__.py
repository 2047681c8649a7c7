"""The prompt that goes out, and the reply that comes in."""
