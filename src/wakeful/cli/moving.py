"""The commands that bring jobs in and take them out: import, apply and export."""
