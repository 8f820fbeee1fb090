"""Hold the model to real code. The only code that runs is what the caller passes in."""
