"""Models, budgets, fan-out, the sandbox and errors."""
