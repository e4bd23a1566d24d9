"""Files in, records out. Nothing here knows about models."""
