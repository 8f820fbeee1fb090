# Model-labelled from the tool definitions of mcp-server-sqlite 2025.4.25. Every entry is a guess.
title: SQLite
groups:
  - why: reads private rows, which may hold text that outsiders submitted
    does: [reads_untrusted, reads_private]
    tools: [read_query]
  - why: inserts, overwrites or deletes rows
    does: [stores, destroys]
    tools: [write_query]
  - why: reads the layout of the database
    does: [reads_private]
    tools: [list_tables, describe_table]
  - why: keeps a new table or a note
    does: [stores]
    tools: [create_table, append_insight]
