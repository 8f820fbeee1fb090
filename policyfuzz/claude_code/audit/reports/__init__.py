"""What an audit shows: findings, told by their calls and their lines of settings, not by the project behind them.

`report.py` is the builder, whose report the writers in `policyfuzz.reports` turn into each format. It takes its words
from `wording.py`, and what CI systems read from `alerts.py`. `overview.py` is the builder for many
repositories. `exports.py` has the JSON data and the pandas tables.
"""
