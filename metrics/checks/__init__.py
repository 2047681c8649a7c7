"""What code can prove or refute in a step of working."""
