# Model-labelled from the tool definitions of grafana/mcp-grafana c6e492b39f. Every entry is a guess.
title: Grafana
packages: ["pypi:mcp-grafana", grafana/mcp-grafana]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  open_world: [install_plugin]
groups:
  - why: reads private logs or traces, which quote the requests of outsiders
    does: [reads_untrusted, reads_private]
    tools: [query_loki_logs, query_loki_patterns, query_elasticsearch, query_quickwit, get_sift_investigation,
            get_sift_analysis, list_sift_investigations]
  - why: runs any query on rows that outsiders may have filled in, in a language that can write and export
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [query_clickhouse, query_snowflake, query_athena, query_influxdb]
  - why: runs a stored query with any text put in for its variables, which may be raw SQL
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [run_panel_query]
  - why: can do whatever the account can, directly or through another agent
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [grafana_api_request, ask_assistant]
  - why: publishes any content behind a link that needs no sign-in, on an outside host if asked
    does: [sends, stores]
    tools: [create_snapshot]
  - why: searches logs or traces that quote outsiders, and keeps the result under a name
    does: [reads_untrusted, reads_private, stores]
    tools: [find_error_pattern_logs, find_slow_requests]
  - why: reads alerts, incidents or annotations, which quote labels and payloads from outside
    does: [reads_untrusted, reads_private]
    tools: [get_alert_group, list_alert_groups, get_incident, list_incidents, get_annotations, get_annotation_tags,
            get_assertions]
  - why: reads metrics with their labels, which often hold paths, hosts or agents that a caller chose
    does: [reads_untrusted, reads_private]
    tools: [query_prometheus, query_prometheus_histogram, list_prometheus_label_values, list_loki_label_values,
            analyze_loki_labels, query_cloudwatch, query_graphite, query_graphite_density, list_graphite_metrics,
            query_pyroscope, list_pyroscope_label_values]
  - why: reads a panel's data, which may be logs or rows that outsiders wrote
    does: [reads_untrusted, reads_private]
    tools: [get_panel_image, get_snapshot]
  - why: reads what the users of other agents wrote, and what those agents answered
    does: [reads_untrusted, reads_private]
    tools: [agento11y_manage_conversations, agento11y_manage_generations, agento11y_manage_agents]
  - why: reads, changes or deletes evaluations, which quote the users of other agents
    does: [reads_untrusted, reads_private, stores, destroys]
    tools: [agento11y_manage_evaluators, agento11y_manage_eval_rules, agento11y_manage_eval_collections,
            agento11y_manage_experiments, agento11y_manage_test_suites]
  - why: reads alerts with their labels, or rewrites rules whose text and query results go to any contact point
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [alerting_manage_rules]
  - why: reads or sets silences, during which nobody is alerted
    does: [reads_private, stores, destroys]
    tools: [alerting_manage_silences]
  - why: can resolve an alert so that nobody responds, and returns its state
    does: [reads_untrusted, reads_private, destroys]
    tools: [update_alert_group]
  - why: points a data source at any URL, which Grafana then calls, with stored credentials if there are any
    does: [sends, stores, destroys]
    tools: [create_datasource, update_datasource]
  - why: installs someone else's code in Grafana
    does: [reads_untrusted, stores, destroys]
    tools: [install_plugin]
  - why: replaces a dashboard or a note on it, which is public if it is shared or loads an outside image
    does: [writes_by_visibility, stores, destroys]
    tools: [update_dashboard, update_annotation]
  - why: adds a note or an incident, which is public if it is shared or if a link in it is fetched
    does: [writes_by_visibility, stores]
    tools: [create_annotation, create_incident, add_activity_to_incident]
  - why: renames or resolves an incident and returns it; public if its updates are passed on outside
    does: [reads_untrusted, reads_private, writes_by_visibility, stores, destroys]
    tools: [update_incident]
  - why: deletes a snapshot
    does: [destroys]
    tools: [delete_snapshot]
  - why: keeps a folder or a short link
    does: [stores]
    tools: [create_folder, generate_deeplink]
  - why: reads dashboards; one is public if it was imported from outside or outsiders can edit it
    does: [reads_by_visibility, reads_private]
    tools: [get_dashboard_by_uid, get_dashboard_panel_queries, get_dashboard_property, get_dashboard_summary,
            search_dashboards, search_folders, list_snapshots]
  - why: checks a file on any branch, an outsider's pull request included, and quotes it in errors
    does: [reads_untrusted, reads_private]
    tools: [validate_provisioning_file]
  - why: reads descriptions that the makers of plugins wrote
    does: [reads_untrusted]
    tools: [search_plugin_information, get_plugin]
  - why: reads the names of metrics or fields; the call is public if outsiders can submit their own
    does: [reads_by_visibility, reads_private]
    tools: [list_loki_label_names, list_prometheus_metric_metadata, list_prometheus_metric_names,
            list_prometheus_label_names, list_graphite_tags, list_pyroscope_label_names, list_pyroscope_profile_types,
            list_cloudwatch_namespaces, list_cloudwatch_metrics, list_cloudwatch_dimensions]
  - why: reads the layout or the size of a data source
    does: [reads_private]
    tools: [list_athena_catalogs, list_athena_databases, list_athena_tables, describe_athena_table,
            describe_clickhouse_table, describe_snowflake_table, list_clickhouse_tables, list_snowflake_tables,
            query_loki_stats]
  - why: reads the organisation's members, roles or shifts
    does: [reads_private]
    tools: [list_teams, list_users_by_org, list_all_roles, get_role_details, get_role_assignments, list_user_roles,
            list_team_roles, get_resource_permissions, get_resource_description, list_oncall_schedules,
            get_oncall_shift, get_current_oncall_users, list_oncall_teams, list_oncall_users]
  - why: reads settings that only the organisation's staff can write
    does: [reads_private]
    tools: [list_datasources, get_datasource, check_datasources_health, alerting_manage_routing,
            list_provisioning_repositories]
  - why: only returns built-in examples, or a snippet made from its arguments
    does: []
    tools: [get_query_examples, suggest_loki_alloy_label_config]
