# Model-labelled from the tool definitions of mcp-server-time 2026.10.19. Every entry is a guess.
title: Time
packages: ["pypi:mcp-server-time", mcp/time]
urls: []
groups:
  - why: only tells or converts the time
    does: []
    tools: [get_current_time, convert_time]
