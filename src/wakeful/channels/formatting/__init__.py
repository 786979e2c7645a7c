"""Fits a text to a service: its markup and its limit. Nothing here sends anything."""
