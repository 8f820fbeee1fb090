"""Read, write and patch YAML and JSON, keeping the position of every value."""
