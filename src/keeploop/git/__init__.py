"""Git plumbing: objects, indexes, merges, commits and worktrees. Nothing here depends on a campaign."""
