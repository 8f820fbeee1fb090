# Model-labelled from the tool definitions of PagerDuty/pagerduty-mcp-server 22adbf1967. Every entry is a guess.
title: PagerDuty
packages: ["pypi:pagerduty-mcp"]
urls: [mcp.pagerduty.com, mcp.eu.pagerduty.com]
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [add_note_to_incident, create_service, create_team, create_schedule, create_schedule_v3_rotation,
                create_escalation_policy]
groups:
  - why: reads incidents or alerts, which quote error messages, requests and mail from outside
    does: [reads_untrusted, reads_private]
    tools: [list_incidents, get_incident, list_alerts_from_incident, get_alert_from_incident, get_outlier_incident,
            get_past_incidents, get_related_incidents, list_incident_notes, list_log_entries, get_log_entry]
  - why: publishes on a status page and notifies its subscribers
    does: [sends, stores, destroys]
    tools: [create_status_page_post, create_status_page_post_update]
  - why: has events delivered to any URL from now on
    does: [reads_private, sends, stores, destroys]
    tools: [create_webhook_subscription, update_webhook_subscription]
  - why: reads change events, which quote commit messages and whatever an integration submits
    does: [reads_untrusted, reads_private]
    tools: [list_change_events, get_change_event, list_service_change_events, list_incident_change_events]
  - why: pages people, which is public if the text reaches a vendor, a guest or a shared channel
    does: [writes_by_visibility, stores, destroys]
    tools: [create_incident, add_responders]
  - why: adds to an incident's record, which is public if integrations copy it outside
    does: [writes_by_visibility, stores]
    tools: [add_note_to_incident]
  - why: can resolve or reassign incidents so that nobody responds, and returns their text
    does: [reads_untrusted, reads_private, stores, destroys]
    tools: [manage_incidents]
  - why: sets off a workflow, whose steps can call outside services and run automation
    does: [sends, destroys]
    tools: [start_incident_workflow]
  - why: gives any email address an account, with any role
    does: [reads_private, sends, stores, destroys]
    tools: [create_user]
  - why: can route or group alerts so that nobody is paged
    does: [stores, destroys]
    tools: [create_alert_grouping_setting, update_alert_grouping_setting, update_event_orchestration_router,
            append_event_orchestration_router_rule, update_service, update_escalation_policy]
  - why: deletes a team, a schedule, a webhook or a part of one
    does: [destroys]
    tools: [delete_alert_grouping_setting, delete_team, delete_schedule_v3, delete_schedule_v3_rotation,
            delete_schedule_v3_rotation_event, delete_schedule_v3_custom_shift, delete_schedule_v3_override,
            delete_webhook_subscription, remove_team_member]
  - why: changes who is on call, or what a member can see
    does: [stores, destroys]
    tools: [update_schedule, update_schedule_v3_rotation_event, update_schedule_v3_custom_shift,
            update_schedule_v3_override, create_schedule_override, create_schedule_v3_overrides,
            create_schedule_v3_custom_shifts, create_schedule_v3_rotation_event, add_team_member, update_team]
  - why: adds a team, a service, a schedule or a policy, and replaces nothing
    does: [stores]
    tools: [create_service, create_team, create_schedule, create_schedule_v3_rotation, create_escalation_policy]
  - why: reads the staff's contact details, teams or shifts
    does: [reads_private]
    tools: [get_user_data, list_users, list_teams, get_team, list_team_members, list_oncalls, list_schedules,
            get_schedule, list_schedule_users, list_schedule_v3_rotations, get_schedule_v3_rotation,
            list_schedule_v3_rotation_events, get_schedule_v3_rotation_event, list_schedule_v3_custom_shifts,
            get_schedule_v3_custom_shift, list_schedule_v3_overrides, get_schedule_v3_override]
  - why: reads settings that only the account's staff can write
    does: [reads_private]
    tools: [list_alert_grouping_settings, get_alert_grouping_setting, list_incident_workflows, get_incident_workflow,
            get_service, list_services, get_technical_service_dependencies, get_business_service_dependencies,
            list_business_services, list_escalation_policies, get_escalation_policy, list_event_orchestrations,
            get_event_orchestration, get_event_orchestration_router, get_event_orchestration_service,
            get_event_orchestration_global, list_priorities, list_webhook_subscriptions, get_webhook_subscription,
            list_extension_schemas, get_extension_schema]
  - why: reads the account's own status pages, private ones included
    does: [reads_private]
    tools: [list_status_pages, list_status_page_severities, list_status_page_impacts, list_status_page_statuses,
            get_status_page_post, list_status_page_post_updates]
  - why: reads totals and response times
    does: [reads_private]
    tools: [get_responder_metrics, get_incident_metrics_by_service, get_incident_metrics_by_team,
            get_responder_load_metrics, get_incident_metrics_all]
