# Model-labelled from the tool definitions of @modelcontextprotocol/server-postgres 0.6.2. Every entry is a guess.
title: Postgres
groups:
  - why: reads rows that outsiders may have filled in, and raw SQL can escape read-only mode
    does: [reads_untrusted, reads_private, stores, destroys]
    tools: [query]
