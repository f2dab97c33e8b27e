"""The values that describe a campaign. No I/O."""
