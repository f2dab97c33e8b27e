"""The user's checkout while a campaign runs in it: its changes, its files, its index and its HEAD."""
