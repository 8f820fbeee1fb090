# Model-labelled from the tool definitions of mcp-server-sqlite 2025.4.25. Every entry is a guess.
title: SQLite
packages: ["pypi:mcp-server-sqlite", mcp/sqlite]
urls: []
groups:
  - why: reads private rows from a local file, which may hold text that outsiders submitted
    does: [reads_untrusted, reads_private, reads_files]
    tools: [read_query]
  - why: inserts, overwrites or deletes rows, and can open or write other local database files
    does: [reads_files, writes_files, stores, destroys]
    tools: [write_query]
  - why: reads the layout of the database
    does: [reads_private]
    tools: [list_tables, describe_table]
  - why: keeps a new table in a local file
    does: [writes_files, stores]
    tools: [create_table]
  - why: keeps a note
    does: [stores]
    tools: [append_insight]
