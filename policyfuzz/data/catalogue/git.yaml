# Model-labelled from the tool definitions of mcp-server-git 2026.10.19. Every entry is a guess.
title: Git
packages: ["pypi:mcp-server-git", mcp/git]
urls: []
groups:
  - why: reads the contents or history of a local repository
    does: [reads_files]
    tools: [git_show, git_diff, git_diff_unstaged, git_diff_staged, git_log]
  - why: lists the file or branch names of a local repository
    does: [reads_files]
    tools: [git_status, git_branch]
  - why: keeps a message or a name in the local repository
    does: [writes_files]
    tools: [git_commit, git_create_branch]
  - why: drops what was staged, which may be the only copy
    does: [writes_files, destroys]
    tools: [git_reset]
  - why: stages files or switches branch, and loses nothing
    does: [writes_files]
    tools: [git_add, git_checkout]
