"""The commands for the system service."""
