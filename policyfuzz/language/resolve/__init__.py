"""Turn the names and expressions of a document into a validated `Spec`."""
