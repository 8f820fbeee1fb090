# Model-labelled from the tool definitions of @modelcontextprotocol/server-filesystem 2026.8.31. Every entry is a guess.
title: Filesystem
packages: ["@modelcontextprotocol/server-filesystem", mcp-server-filesystem, mcp/filesystem]
urls: []
groups:
  - why: reads local files
    does: [reads_files]
    tools: [read_text_file, read_file, read_multiple_files, read_media_file]
  - why: lists the names and details of local files
    does: [reads_files]
    tools: [list_directory, list_directory_with_sizes, directory_tree, search_files, get_file_info,
            list_allowed_directories]
  - why: overwrites or moves a local file
    does: [writes_files, destroys]
    tools: [write_file, move_file]
  - why: rewrites part of a local file and returns the lines around the change
    does: [reads_files, writes_files, destroys]
    tools: [edit_file]
  - why: adds a folder, whose name later listings return
    does: [writes_files]
    tools: [create_directory]
