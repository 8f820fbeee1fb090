# Model-labelled from the tool definitions of @playwright/mcp 0.0.86. Every entry is a guess.
title: Playwright
packages: ["@playwright/mcp", playwright-mcp, mcr.microsoft.com/playwright/mcp]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [browser_close, browser_resize, browser_emulate_media, browser_file_upload, browser_drop,
                browser_navigate, browser_navigate_back, browser_hover, browser_tabs]
  open_world: [browser_close, browser_resize, browser_emulate_media, browser_navigate_back, browser_hover]
  not_read_only: [browser_close, browser_resize, browser_emulate_media, browser_navigate_back, browser_hover]
groups:
  - why: opens any URL, which can carry data out or name a local file, in a browser that may be signed in
    does: [reads_untrusted, reads_private, reads_files, sends]
    tools: [browser_navigate, browser_tabs]
  - why: reads a page, which may be an outsider's, a signed-in one or a local file, and can save it as a local file
    does: [reads_untrusted, reads_private, reads_files, writes_files]
    tools: [browser_snapshot, browser_take_screenshot, browser_find]
  - why: reads a page, which may be an outsider's, a signed-in one or a local file
    does: [reads_untrusted, reads_private, reads_files]
    tools: [browser_wait_for, browser_navigate_back, browser_hover]
  - why: reads a page's logs or traffic, session headers included, and can save them as a local file
    does: [reads_untrusted, reads_private, writes_files]
    tools: [browser_console_messages, browser_network_requests, browser_network_request]
  - why: acts on a page, which can submit, buy, delete or download, and returns the page, which may be a local file
    does: [reads_untrusted, reads_private, reads_files, writes_files, sends, destroys]
    tools: [browser_click, browser_type, browser_fill_form, browser_press_key, browser_select_option, browser_drag,
            browser_handle_dialog]
  - why: hands local files to a page, and returns the page
    does: [reads_untrusted, reads_private, reads_files, sends]
    tools: [browser_file_upload, browser_drop]
  - why: runs any code, with the browser's sessions, the network and local files
    does: [reads_untrusted, reads_private, reads_files, writes_files, sends, destroys]
    tools: [browser_evaluate, browser_run_code_unsafe]
  - why: only changes how pages are shown, or closes the browser
    does: []
    tools: [browser_resize, browser_emulate_media, browser_close]
