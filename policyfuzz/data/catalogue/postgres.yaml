# Model-labelled from the tool definitions of @modelcontextprotocol/server-postgres 0.6.2. Every entry is a guess.
title: Postgres
packages: ["@modelcontextprotocol/server-postgres", mcp/postgres]
urls: []
groups:
  - why: reads rows that outsiders may have filled in, and raw SQL can escape read-only mode and reach files
    does: [reads_untrusted, reads_private, reads_files, writes_files, stores, destroys]
    tools: [query]
