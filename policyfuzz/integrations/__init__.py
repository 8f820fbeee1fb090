"""Outside runtimes."""
