"""The widgets in which a draft is corrected, built from the controls in `notebook`. Start at `screen.py`."""
