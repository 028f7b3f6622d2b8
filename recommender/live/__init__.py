"""What every event changes: profiles, item similarity and trends."""
