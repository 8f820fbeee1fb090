# Model-labelled from the tool definitions of @modelcontextprotocol/server-memory 2026.8.31. Every entry is a guess.
title: Memory
packages: ["@modelcontextprotocol/server-memory", mcp/memory]
urls: []
groups:
  - why: reads what the agent has remembered about the user
    does: [reads_private]
    tools: [read_graph, search_nodes, open_nodes]
  - why: keeps text that later reads of the memory return
    does: [stores]
    tools: [create_entities, add_observations, create_relations]
  - why: deletes memories for good
    does: [destroys]
    tools: [delete_entities, delete_observations, delete_relations]
