"""Attempts at a whole problem, and the policy that decides how many to make."""
