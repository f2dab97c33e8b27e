"""/experiment: one metric, and an agent that picks its own ideas."""
