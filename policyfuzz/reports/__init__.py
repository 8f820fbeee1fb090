"""Results as text, tables, graphs and files."""
