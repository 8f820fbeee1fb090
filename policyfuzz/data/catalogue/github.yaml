# Model-labelled from the tool definitions of github/github-mcp-server v1.10.1. Every entry is a guess.
title: GitHub
packages: [ghcr.io/github/github-mcp-server, github-mcp-server]
urls: [api.githubcopilot.com/mcp]
visibility_is_audience: true  # where one of its tools has a real argument of that name
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [manage_notification_subscription, manage_repository_notification_subscription, remove_sub_issue]
  open_world: [delete_pending_pull_request_review]
  not_read_only: [dismiss_notification, manage_notification_subscription, manage_repository_notification_subscription,
                  mark_all_notifications_read]
groups:
  - why: reads issues, which anyone can write in a public repository
    does: [reads_by_visibility]
    tools: [issue_read, list_issues, search_issues, find_duplicate, issue_dependency_read]
  - why: reads code or its history, in a public or a private repository
    does: [reads_by_visibility]
    tools: [get_file_contents, search_code, get_repository_tree, get_file_blame, get_commit, list_commits,
            search_commits, list_branches, list_tags, get_tag]
  - why: writes a pull request, which anyone can read in a public repository
    does: [writes_by_visibility]
    tools: [create_pull_request]
  - why: reads pull requests or discussions, which anyone can write in a public repository
    does: [reads_by_visibility]
    tools: [pull_request_read, list_pull_requests, search_pull_requests, get_discussion, get_discussion_comments,
            list_discussions]
  - why: reads notifications, which quote public and private repositories
    does: [reads_by_visibility]
    tools: [list_notifications, get_notification_details]
  - why: reads gists, releases or projects, which may be public or private
    does: [reads_by_visibility]
    tools: [get_gist, list_gists, get_latest_release, get_release_by_tag, list_releases, projects_get, projects_list]
  - why: reads workflow runs and logs, which echo whatever code was run
    does: [reads_by_visibility]
    tools: [get_job_logs, actions_get, actions_list]
  - why: reads names and descriptions that a repository's owner chose
    does: [reads_by_visibility]
    tools: [search_repositories, list_starred_repositories, get_label, list_label, list_discussion_categories,
            list_issue_fields, list_issue_types, ui_get]
  - why: reads advisories, which may be published or still private
    does: [reads_by_visibility]
    tools: [list_repository_security_advisories, list_org_repository_security_advisories]
  - why: reads security findings that only maintainers see, leaked secrets included
    does: [reads_private]
    tools: [get_secret_scanning_alert, list_secret_scanning_alerts, get_code_scanning_alert,
            list_code_scanning_alerts, get_dependabot_alert, list_dependabot_alerts, get_code_quality_finding]
  - why: reads account details or membership that outsiders cannot see
    does: [reads_private]
    tools: [get_me, get_teams, get_team_members, list_repository_collaborators]
  - why: reads public profiles or advisories, written by outsiders
    does: [reads_untrusted]
    tools: [search_users, search_orgs, get_global_security_advisory, list_global_security_advisories]
  - why: posts an issue or a comment, which anyone can read in a public repository
    does: [writes_by_visibility]
    tools: [add_issue_comment, create_issue, add_reply_to_pull_request_comment]
  - why: writes a review, which anyone can read in a public repository
    does: [writes_by_visibility]
    tools: [create_pull_request_review, submit_pending_pull_request_review, add_comment_to_pending_review,
            add_pull_request_review_comment]
  - why: creates a gist, branch or repository, which may be public
    does: [writes_by_visibility]
    tools: [create_gist, create_branch, create_repository]
  - why: copies a repository, private ones too, into any organization that the user can write to
    does: [reads_by_visibility, sends]
    tools: [fork_repository]
  - why: hands instructions to a coding agent that writes in the repository
    does: [writes_by_visibility]
    tools: [assign_copilot_to_issue, assign_copilot_to_issue_with_intent]
  - why: deletes a file or merges a branch, with a commit message that may be public
    does: [writes_by_visibility, destroys]
    tools: [delete_file, merge_pull_request]
  - why: overwrites files, which anyone can read in a public repository
    does: [writes_by_visibility, destroys]
    tools: [create_or_update_file, push_files, update_gist]
  - why: runs or cancels a workflow with the inputs it is given, or deletes its logs
    does: [writes_by_visibility, destroys]
    tools: [actions_run_trigger]
  - why: writes text that may be public, and can also delete it
    does: [writes_by_visibility, destroys]
    tools: [discussion_comment_write, pull_request_review_write, label_write, projects_write]
  - why: edits an issue, whose history is kept and may be public
    does: [writes_by_visibility]
    tools: [issue_write, update_issue_body, update_issue_title, update_issue_labels, update_issue_assignees,
            update_issue_milestone, update_issue_state, update_issue_type, set_issue_fields]
  - why: edits a pull request, whose history is kept and may be public
    does: [writes_by_visibility]
    tools: [update_pull_request, update_pull_request_body, update_pull_request_title, update_pull_request_state,
            update_pull_request_draft_state, update_pull_request_branch, request_pull_request_reviewers,
            request_copilot_review, resolve_review_thread, unresolve_review_thread]
  - why: links or orders issues, which shows in a public repository
    does: [writes_by_visibility]
    tools: [sub_issue_write, add_sub_issue, remove_sub_issue, reprioritize_sub_issue, issue_dependency_write]
  - why: leaves a reaction or a star, a small signal that outsiders may see
    does: [writes_by_visibility]
    tools: [add_issue_reaction, add_issue_comment_reaction, add_pull_request_review_comment_reaction, star_repository,
            unstar_repository]
  - why: deletes a repository or an unsent review
    does: [destroys]
    tools: [delete_repository, delete_pending_pull_request_review]
  - why: changes only the user's own notifications
    does: []
    tools: [dismiss_notification, mark_all_notifications_read, manage_notification_subscription,
            manage_repository_notification_subscription]
