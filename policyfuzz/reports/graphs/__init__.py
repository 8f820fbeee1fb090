"""Pictures, as DOT that is laid out without a system Graphviz."""
