# Model-labelled from the tool definitions of @supabase/mcp-server-supabase 0.13.0. Every entry is a guess.
title: Supabase
packages: ["@supabase/mcp-server-supabase", mcp-server-supabase]
urls: [mcp.supabase.com]
groups:
  - why: runs any SQL on tables that the application's users can write and read
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [execute_sql]
  - why: reads private logs, which quote the requests of outsiders
    does: [reads_untrusted, reads_private]
    tools: [query_logs]
  - why: runs SQL or code in the live project, where outsiders can see the effect
    does: [sends, stores, destroys]
    tools: [apply_migration, deploy_edge_function]
  - why: reads the project's code, schema or weaknesses
    does: [reads_private]
    tools: [get_edge_function, list_edge_functions, list_tables, list_migrations, list_extensions,
            generate_typescript_types, get_advisors]
  - why: reads the account's projects, keys or settings
    does: [reads_private]
    tools: [list_projects, get_project, list_organizations, get_organization, get_project_url, get_publishable_keys,
            list_branches, list_storage_buckets, get_storage_config]
  - why: deletes or rewrites a branch, or changes production
    does: [destroys]
    tools: [delete_branch, reset_branch, merge_branch, rebase_branch]
  - why: takes a project offline or replaces its settings
    does: [destroys]
    tools: [pause_project, update_storage_config]
  - why: creates a named resource that is billed
    does: [stores, destroys]
    tools: [create_project, create_branch]
  - why: restarts a project, and its billing with it
    does: [destroys]
    tools: [restore_project]
  - why: only quotes or acknowledges a price
    does: []
    tools: [get_cost, confirm_cost]
