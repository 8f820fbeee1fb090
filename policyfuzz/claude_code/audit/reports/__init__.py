"""An audit as each kind of report. Each tells the findings by their calls and settings lines, and not by the project.

`story.py` has the words that all of them share. Start at `formats.py`.
"""
