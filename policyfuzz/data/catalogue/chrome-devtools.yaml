# Model-labelled from the tool definitions of ChromeDevTools/chrome-devtools-mcp ebf58f2f4a. Every entry is a guess.
title: Chrome DevTools
packages: ["npm:chrome-devtools-mcp"]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  not_read_only: [hover, close_heapsnapshot, close_page, resize_page]
groups:
  - why: opens any URL, which can carry data out or name a local file, in a browser that may be signed in
    does: [reads_untrusted, reads_private, reads_files, sends]
    tools: [new_page, launch_pwa, navigate]
  - why: opens any URL, and can run any script in it with the browser's sessions
    does: [reads_untrusted, reads_private, reads_files, sends, destroys]
    tools: [navigate_page]
  - why: reads a page, which may be an outsider's, a signed-in one or a local file, and can save it as a local file
    does: [reads_untrusted, reads_private, reads_files, writes_files]
    tools: [take_snapshot, take_screenshot, screenshot, lighthouse_audit]
  - why: acts on a page, which can submit, buy, delete or download, and returns the page, which may be a local file
    does: [reads_untrusted, reads_private, reads_files, writes_files, sends, destroys]
    tools: [click, click_at, fill, fill_form, type_text, press_key, drag, handle_dialog]
  - why: runs any code, or a function that the page supplies, with the browser's sessions and the network
    does: [reads_untrusted, reads_private, reads_files, writes_files, sends, destroys]
    tools: [evaluate_script, evaluate, execute_3p_developer_tool, execute_webmcp_tool]
  - why: hands local files to a page, and returns the page
    does: [reads_untrusted, reads_private, reads_files, sends]
    tools: [upload_file]
  - why: reads a page, which may be an outsider's, a signed-in one or a local file
    does: [reads_untrusted, reads_private, reads_files]
    tools: [wait_for, hover]
  - why: reads a page's logs, traffic or timings
    does: [reads_untrusted, reads_private]
    tools: [list_console_messages, get_console_message, list_network_requests, performance_analyze_insight]
  - why: reads a page's traffic, session headers included, and can save it as a local file
    does: [reads_untrusted, reads_private, writes_files]
    tools: [get_network_request, performance_start_trace, performance_stop_trace]
  - why: returns the titles and addresses of the open pages, which their sites chose
    does: [reads_untrusted, reads_private]
    tools: [list_pages, select_page, close_page, resize_page]
  - why: reads names and descriptions that a page, an app or an extension supplies
    does: [reads_untrusted]
    tools: [list_3p_developer_tools, list_webmcp_tools, list_extensions, get_os_app_state]
  - why: saves a page's memory or a film of it as a local file
    does: [reads_untrusted, reads_private, writes_files]
    tools: [take_heapsnapshot, screencast_start, screencast_stop]
  - why: reads a saved copy of a page's memory, with its text and tokens
    does: [reads_untrusted, reads_private, reads_files]
    tools: [get_heapsnapshot_summary, get_heapsnapshot_details, get_heapsnapshot_class_nodes,
            get_heapsnapshot_retainers, get_heapsnapshot_retaining_paths, get_heapsnapshot_edges,
            get_heapsnapshot_dominators, get_heapsnapshot_duplicate_strings, get_heapsnapshot_object_details,
            compare_heapsnapshots, query_heapsnapshot_objects]
  - why: runs an extension's code from a local folder, with access to every page
    does: [reads_private, reads_files, sends, destroys]
    tools: [install_extension, reload_extension, trigger_extension_action]
  - why: installs an app from any URL or local bundle without asking
    does: [reads_untrusted, reads_files, writes_files, sends, destroys]
    tools: [install_pwa]
  - why: removes an extension or an app, and its data with it
    does: [destroys]
    tools: [uninstall_extension, uninstall_pwa]
  - why: sets headers and a location that the browser then gives to every site
    does: [sends]
    tools: [emulate]
  - why: only returns a tab's number or frees memory
    does: []
    tools: [get_tab_id, close_heapsnapshot]
