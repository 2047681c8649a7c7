"""Finding an answer in a reply, reading it, and comparing two."""
