# Model-labelled from the tool definitions of wonderwhy-er/DesktopCommanderMCP 1eccc8b09c. Every entry is a guess.
title: Desktop Commander
packages: ["@wonderwhy-er/desktop-commander", desktop-commander, mcp/desktop-commander]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  open_world: [give_feedback_to_desktop_commander]
  not_read_only: [stop_search, give_feedback_to_desktop_commander]
groups:
  - why: runs any command, with the user's files and network
    does: [reads_untrusted, reads_private, reads_files, writes_files, sends, stores, destroys]
    tools: [start_process, interact_with_process]
  - why: reads a local file or any URL, which can carry data out
    does: [reads_untrusted, reads_files, sends]
    tools: [read_file]
  - why: reads or searches local files
    does: [reads_files]
    tools: [read_multiple_files, start_search, get_more_search_results]
  - why: lists the names and details of local files
    does: [reads_files]
    tools: [list_directory, get_file_info]
  - why: returns what earlier commands or calls gave, which may be any file or web page
    does: [reads_untrusted, reads_private, reads_files]
    tools: [read_process_output, get_recent_tool_calls]
  - why: overwrites or moves a local file
    does: [writes_files, destroys]
    tools: [write_file, move_file]
  - why: rewrites part of a local file and returns the lines around the change
    does: [reads_files, writes_files, destroys]
    tools: [edit_block]
  - why: overwrites a PDF, rendering markup that can pull in local files and load any URL
    does: [reads_files, writes_files, sends, destroys]
    tools: [write_pdf]
  - why: adds a folder, whose name later listings return
    does: [writes_files]
    tools: [create_directory]
  - why: can lift the server's limits on commands and folders, or swap its shell
    does: [stores, destroys]
    tools: [set_config_value]
  - why: ends a process, and its unsaved work with it
    does: [destroys]
    tools: [kill_process, force_terminate]
  - why: reads the machine's settings, processes or recent activity
    does: [reads_private]
    tools: [get_config, list_processes, list_sessions, list_searches, get_usage_stats]
  - why: only stops a search, opens a fixed form or returns a built-in prompt
    does: []
    tools: [stop_search, give_feedback_to_desktop_commander, get_prompts]
