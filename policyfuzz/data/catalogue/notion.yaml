# Model-labelled from the tool definitions of @notionhq/notion-mcp-server 2.5.2. Every entry is a guess.
title: Notion
packages: ["@notionhq/notion-mcp-server", notion-mcp-server, mcp/notion]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [API-post-search, API-patch-block-children, API-post-page, API-create-a-comment, API-query-data-source,
                API-create-a-data-source, API-move-page]
groups:
  - why: reads confidential pages; one is public if it holds text from guests, forms or the web
    does: [reads_by_visibility, reads_private]
    tools: [API-retrieve-page-markdown, API-retrieve-a-page, API-post-search, API-get-block-children,
            API-retrieve-a-block, API-retrieve-a-page-property, API-retrieve-a-comment, API-query-data-source]
  - why: adds content to a page, which is public if it is shared, published or given an outside image
    does: [writes_by_visibility, stores]
    tools: [API-post-page, API-patch-block-children, API-create-a-comment, API-create-a-data-source]
  - why: overwrites or trashes content, which is public if it is shared, published or given an outside image
    does: [writes_by_visibility, stores, destroys]
    tools: [API-update-page-markdown, API-patch-page, API-update-a-block, API-update-a-data-source]
  - why: reads the workspace's members or the layout of its databases
    does: [reads_private]
    tools: [API-get-users, API-get-user, API-get-self, API-retrieve-a-database, API-retrieve-a-data-source,
            API-list-data-source-templates]
  - why: deletes a block or a whole page
    does: [destroys]
    tools: [API-delete-a-block]
  - why: can move a private page under a shared or published one
    does: [reads_private, writes_by_visibility]
    tools: [API-move-page]
