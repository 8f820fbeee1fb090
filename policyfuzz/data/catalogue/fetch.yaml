# Model-labelled from the tool definitions of mcp-server-fetch 2026.10.24. Every entry is a guess.
title: Fetch
packages: ["pypi:mcp-server-fetch", mcp/fetch]
urls: []
groups:
  - why: returns any web page, and the URL it asks for can carry data out
    does: [reads_untrusted, sends]
    tools: [fetch]
