"""Every distinct way to break a rule, and how those compare with a baseline."""
