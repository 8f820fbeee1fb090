"""Notice what is valid in a project but probably not meant."""
