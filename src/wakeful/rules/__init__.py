"""Pure decisions. The engine acts on them, and `why` puts them into words."""
