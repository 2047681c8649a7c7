"""Keeping a server's replies out of memory."""

from contextlib import nullcontext

# Our reply cache is on disk alone, so there is nothing left to do.
replies_kept_out_of_memory = nullcontext
