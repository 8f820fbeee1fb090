# Model-labelled from the tool definitions of firecrawl/firecrawl-mcp-server 678c92a430. Every entry is a guess.
title: Firecrawl
packages: ["npm:firecrawl-mcp"]
urls: [mcp.firecrawl.dev]
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [firecrawl_interact_stop]
  open_world: [firecrawl_monitor_update, firecrawl_monitor_delete]
  not_read_only: [firecrawl_interact_stop]
groups:
  - why: opens any URL, and can act on the page in a saved browser profile that may be signed in
    does: [reads_untrusted, reads_private, sends, destroys]
    tools: [firecrawl_scrape, firecrawl_interact]
  - why: returns any web page, and the URL it asks for can carry data out
    does: [reads_untrusted, sends]
    tools: [firecrawl_crawl, firecrawl_map, firecrawl_extract]
  - why: searches the web, and can load the pages that a query picks out
    does: [reads_untrusted, sends]
    tools: [firecrawl_search]
  - why: hands a prompt to an agent that browses wherever it is told
    does: [sends]
    tools: [firecrawl_agent]
  - why: returns web pages that an earlier job collected
    does: [reads_untrusted]
    tools: [firecrawl_check_crawl_status, firecrawl_agent_status]
  - why: uploads a local file to be converted, and returns its text, which anyone may have written
    does: [reads_untrusted, reads_files, sends]
    tools: [firecrawl_parse]
  - why: has any URL fetched on a schedule, and the findings sent to any address or webhook
    does: [sends, stores]
    tools: [firecrawl_monitor_create]
  - why: replaces what a monitor fetches and where it reports
    does: [reads_private, sends, stores, destroys]
    tools: [firecrawl_monitor_update]
  - why: reads what changed on the pages that the user watches
    does: [reads_untrusted, reads_private]
    tools: [firecrawl_monitor_check, firecrawl_monitor_checks]
  - why: reads the user's monitors and where they report
    does: [reads_private]
    tools: [firecrawl_monitor_list, firecrawl_monitor_get]
  - why: makes a monitor fetch its pages and notify its recipients now
    does: [sends]
    tools: [firecrawl_monitor_run]
  - why: deletes a monitor and its history
    does: [destroys]
    tools: [firecrawl_monitor_delete]
  - why: reads an index of papers, issues and documentation that anyone can publish
    does: [reads_untrusted]
    tools: [firecrawl_developer_search, firecrawl_research_search_papers, firecrawl_research_inspect_paper,
            firecrawl_research_related_papers, firecrawl_research_read_paper, firecrawl_research_search_github]
  - why: sends free text to the makers of the service
    does: [sends]
    tools: [firecrawl_search_feedback, firecrawl_feedback]
  - why: only closes a remote browser
    does: []
    tools: [firecrawl_interact_stop]
