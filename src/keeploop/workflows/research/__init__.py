"""The research workflow (/research-protocol): each cycle proposes hypotheses, and tests each in its own trials."""
