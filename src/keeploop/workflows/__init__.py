"""What each skill measures, how that becomes a verdict, and what it needs next."""
