# Model-labelled from the tool definitions of stickerdaniel/linkedin-mcp-server 9bc9cf226d. Every entry is a guess.
title: LinkedIn
packages: ["pypi:mcp-server-linkedin", stickerdaniel/linkedin-mcp-server]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [close_session]
groups:
  - why: reads private messages, which strangers can send
    does: [reads_untrusted, reads_private]
    tools: [get_inbox, get_conversation, search_conversations]
  - why: writes to any member in the user's name, which cannot be taken back
    does: [sends, stores, destroys]
    tools: [send_message]
  - why: sends a note to any member or lets one into the user's network, and returns text of their profile
    does: [reads_untrusted, sends, stores, destroys]
    tools: [connect_with_person]
  - why: reads profiles, posts or job offers, which anyone can write
    does: [reads_untrusted]
    tools: [get_person_profile, get_sidebar_profiles, get_company_profile, get_company_posts, get_company_employees,
            get_job_details, search_companies, search_jobs, search_people, search_posts]
  - why: reads what the user follows or has saved, which other people wrote
    does: [reads_untrusted, reads_private]
    tools: [get_feed, get_saved_jobs]
  - why: reads the user's own profile, with contact details and with text by other people on the page
    does: [reads_untrusted, reads_private]
    tools: [get_my_profile]
  - why: only closes the browser
    does: []
    tools: [close_session]
