# Model-labelled from the tool definitions of homeassistant-ai/ha-mcp d971ed503d. Every entry is a guess.
title: Home Assistant
packages: ["pypi:ha-mcp", "pypi:ha-mcp-dev", ghcr.io/homeassistant-ai/ha-mcp]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [ha_manage_theme]
  open_world: [ha_manage_updates]
  not_read_only: [ha_manage_theme]
groups:
  - why: reads the home's states and names, which nearby devices, media, feeds and messages fill in
    does: [reads_untrusted, reads_private]
    tools: [ha_get_state, ha_search, ha_get_overview, ha_get_history, ha_get_entity, ha_get_device, ha_eval_template,
            ha_get_operation_status]
  - why: calls any service, which can unlock a door, notify anyone or fetch a URL, and returns its answer
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [ha_call_service]
  - why: runs any code or request with the server's full access to the home
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [ha_manage_custom_tool, ha_manage_app]
  - why: hands a sentence to a voice assistant that acts on it, or changes which assistant hears the user
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [ha_manage_pipeline]
  - why: keeps actions that run later, and that can unlock a door or send the home's data anywhere
    does: [reads_private, sends, stores, destroys]
    tools: [ha_config_set_automation, ha_config_set_script, ha_config_set_yaml]
  - why: fires an event with any data, on which automations may act or notify
    does: [sends, destroys]
    tools: [ha_call_event]
  - why: works devices, locks and heating included
    does: [destroys]
    tools: [ha_bulk_control]
  - why: reads logs, traces or diagnostics, which quote devices, webhooks and failed sign-ins
    does: [reads_untrusted, reads_private]
    tools: [ha_get_logs, ha_get_automation_traces, ha_get_system_health, ha_get_integration, ha_report_issue]
  - why: reads calendars or lists, which may be shared or hold invitations
    does: [reads_untrusted, reads_private]
    tools: [ha_config_get_calendar_events, ha_get_todo]
  - why: shows a camera's view or a dashboard, where outsiders can place text
    does: [reads_untrusted, reads_private]
    tools: [ha_get_camera_image, ha_get_dashboard_screenshot]
  - why: reads the home's configuration files, among them logs and downloaded code
    does: [reads_untrusted, reads_private]
    tools: [ha_read_file, ha_list_files]
  - why: reads community add-ons or blueprints, and which of them are installed
    does: [reads_untrusted, reads_private]
    tools: [ha_get_app, ha_get_hacs_info, ha_get_blueprint, ha_config_list_dashboard_resources, ha_list_services]
  - why: reads a dashboard, and can show it with live states that outsiders fill in
    does: [reads_untrusted, reads_private]
    tools: [ha_config_get_dashboard]
  - why: fetches any URL, and can replace a blueprint that automations use
    does: [reads_untrusted, sends, stores, destroys]
    tools: [ha_import_blueprint]
  - why: installs or removes code from any repository
    does: [reads_untrusted, sends, stores, destroys]
    tools: [ha_manage_hacs]
  - why: can replace the server with any package, or change its safeguards
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [ha_dev_manage_server, ha_dev_manage_settings]
  - why: reads or rewrites which calls need a person's approval
    does: [reads_private, stores, destroys]
    tools: [ha_manage_security_policy]
  - why: connects the home to any host or account, or switches an integration off
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [ha_set_integration]
  - why: replaces a dashboard, which can load any URL with the home's states in it, and can return its picture
    does: [reads_untrusted, reads_private, sends, stores, destroys]
    tools: [ha_config_set_dashboard]
  - why: has any script loaded in the signed-in browser of everyone who opens a dashboard
    does: [reads_private, sends, stores, destroys]
    tools: [ha_config_set_dashboard_resource]
  - why: overwrites a file, in folders that include one served without a sign-in
    does: [sends, stores, destroys]
    tools: [ha_write_file]
  - why: writes to a calendar or a list, which is public if it is shared
    does: [writes_by_visibility, stores, destroys]
    tools: [ha_config_set_calendar_event, ha_set_todo_item]
  - why: pairs, removes or resets radio devices, and returns what they report
    does: [reads_untrusted, reads_private, stores, destroys]
    tools: [ha_manage_radio]
  - why: installs updates, or returns release notes that their makers wrote
    does: [reads_untrusted, reads_private, destroys]
    tools: [ha_manage_updates]
  - why: lists, restores or deletes backups
    does: [reads_private, stores, destroys]
    tools: [ha_manage_backup]
  - why: reads or replaces the energy settings
    does: [reads_private, stores, destroys]
    tools: [ha_manage_energy_prefs]
  - why: deletes part of the home's setup or data
    does: [destroys]
    tools: [ha_remove_area_or_floor, ha_config_remove_automation, ha_config_remove_calendar_event, ha_remove_device,
            ha_remove_entity, ha_config_remove_group, ha_remove_helpers_integrations, ha_config_remove_category,
            ha_config_remove_label, ha_config_remove_scene, ha_config_remove_script, ha_remove_todo_item,
            ha_remove_zone, ha_config_delete_dashboard, ha_config_delete_dashboard_resource, ha_delete_file]
  - why: replaces names or settings on which automations and voice assistants depend
    does: [stores, destroys]
    tools: [ha_set_area_or_floor, ha_set_device, ha_set_entity, ha_set_zone, ha_config_set_group, ha_config_set_helper,
            ha_config_set_category, ha_config_set_label, ha_config_set_scene]
  - why: interrupts automations, alarms included, and puts changed files into effect
    does: [destroys]
    tools: [ha_restart, ha_reload_core]
  - why: reads the setup that the household wrote, its locations included
    does: [reads_private]
    tools: [ha_config_get_automation, ha_config_get_category, ha_config_get_label, ha_config_get_scene,
            ha_config_get_script, ha_config_get_yaml, ha_config_list_groups, ha_config_list_helpers,
            ha_list_floors_areas, ha_get_zone, ha_get_entity_exposure]
  - why: only lists or picks a look for the interface
    does: []
    tools: [ha_manage_theme]
