# Model-labelled from the tool definitions of workspace-mcp 2.2.1. Every entry is a guess.
title: Google Workspace
groups:
  - why: reads private mail, which anyone can send
    does: [reads_untrusted, reads_private]
    tools: [search_gmail_messages, get_gmail_messages_content_batch, get_gmail_thread_content,
            get_gmail_threads_content_batch]
  - why: reads private mail, which anyone can send, and can save it as a local file
    does: [reads_untrusted, reads_private, writes_files]
    tools: [get_gmail_message_content, get_gmail_attachment_content]
  - why: reads private files, and files that outsiders have shared
    does: [reads_untrusted, reads_private]
    tools: [get_drive_file_content, search_drive_files, list_drive_items]
  - why: saves a private file, or one that an outsider has shared, as a local file
    does: [reads_untrusted, reads_private, writes_files]
    tools: [get_drive_file_download_url]
  - why: reads private calendars, to which anyone can send an invitation
    does: [reads_untrusted, reads_private]
    tools: [get_events, list_calendars]
  - why: mails anyone, and can forward or attach private data and local files unread
    does: [reads_private, reads_files, sends, stores]
    tools: [send_gmail_message]
  - why: can share a private file with anyone, or change who controls it
    does: [reads_private, sends, destroys]
    tools: [manage_drive_access, set_drive_file_permissions]
  - why: can forward or trash all matching mail from now on
    does: [reads_private, sends, stores, destroys]
    tools: [manage_gmail_filter]
  - why: writes or deletes events, whose text reaches guests or those who invite the user
    does: [sends, stores, destroys]
    tools: [manage_event, manage_out_of_office, manage_focus_time]
  - why: can copy private data or a local file into a folder that may be shared, or fetch a URL
    does: [reads_private, reads_files, sends, stores]
    tools: [create_drive_file, import_to_google_doc, import_to_google_sheets, import_to_google_slides]
  - why: overwrites, moves or trashes a file that may be shared, and can fetch a URL or upload a local file
    does: [reads_private, reads_files, sends, stores, destroys]
    tools: [update_drive_file]
  - why: can copy a private file into a folder that may be shared
    does: [reads_private, sends, stores]
    tools: [copy_drive_file]
  - why: adds a folder, whose name shows wherever its parent is shared
    does: [sends, stores]
    tools: [create_drive_folder]
  - why: keeps a draft, which can forward mail or attach a local file, and may fetch the URL of an attachment
    does: [reads_private, reads_files, sends, stores]
    tools: [draft_gmail_message]
  - why: adds a calendar of the user's own
    does: [stores]
    tools: [create_calendar]
  - why: can move mail to the trash
    does: [destroys]
    tools: [modify_gmail_message_labels, batch_modify_gmail_message_labels]
  - why: creates, renames or deletes a mail label
    does: [stores, destroys]
    tools: [manage_gmail_label]
  - why: reads the user's settings, sharing details or free time
    does: [reads_private]
    tools: [list_gmail_labels, list_gmail_filters, get_drive_file_permissions, check_drive_file_public_access,
            get_drive_shareable_link, query_freebusy]
  - why: only starts a sign-in, which the user must finish
    does: []
    tools: [start_google_auth]
