"""A module for each command. It has `PURPOSE`, `configure(parser)` and `execute(args)`, and imports DSPy late."""
