# Model-labelled from the tool definitions of neondatabase/mcp-server-neon 9492812194. Every entry is a guess.
title: Neon
packages: ["@neondatabase/mcp-server-neon"]
urls: [mcp.neon.tech]
groups:
  - why: runs any SQL on tables that the application's users can write and read
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [run_sql, run_sql_transaction]
  - why: really runs the statement that it measures, writes included, and its errors can quote rows
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [explain_sql_statement]
  - why: runs any SQL on a copy of the live data, from where it can quote rows or reach another host
    does: [reads_untrusted, reads_private, sends, stores]
    tools: [prepare_database_migration, prepare_query_tuning]
  - why: runs any SQL on the live branch, whether or not it was tried first
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [complete_database_migration, complete_query_tuning]
  - why: reads private logs or past queries, which quote the requests of outsiders
    does: [reads_untrusted, reads_private]
    tools: [query_logs, list_log_field_values, list_slow_queries]
  - why: deletes a project or a branch with its data
    does: [destroys]
    tools: [delete_project, delete_branch]
  - why: throws away a branch's changes, or keeps them under a new name
    does: [stores, destroys]
    tools: [reset_from_parent]
  - why: changes who can sign in and where they are redirected, and can mail any address through any host
    does: [reads_private, sends, stores, destroys]
    tools: [configure_neon_auth]
  - why: opens the database over HTTP to whoever holds a token from any chosen issuer
    does: [reads_private, sends, destroys]
    tools: [provision_neon_data_api]
  - why: opens a sign-up service on the database, and returns its settings
    does: [reads_private, stores, destroys]
    tools: [provision_neon_auth]
  - why: creates a named resource that is billed, and can return its password
    does: [reads_private, stores, destroys]
    tools: [create_project, create_branch]
  - why: returns a database's password or its sign-in settings
    does: [reads_private]
    tools: [get_connection_string, get_neon_auth_config]
  - why: reads names of projects, which an outsider chooses by sharing one
    does: [reads_untrusted, reads_private]
    tools: [list_shared_projects, search, fetch]
  - why: reads the account's projects or the layout of a database
    does: [reads_private]
    tools: [list_projects, list_organizations, describe_project, describe_table_schema, describe_branch,
            get_database_tables, compare_database_schema, list_branch_computes, list_log_fields]
  - why: returns text from Neon's own documentation site
    does: [reads_untrusted]
    tools: [list_docs_resources, get_doc_resource]
