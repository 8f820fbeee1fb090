# Model-labelled from the tool definitions of workspace-mcp 2.2.1. Every entry is a guess.
title: Google Workspace
packages: ["pypi:workspace-mcp"]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [send_gmail_message]
  open_world: [start_google_auth, get_gmail_attachment_content, send_gmail_message, draft_gmail_message,
               manage_gmail_label, manage_gmail_filter, modify_gmail_message_labels,
               batch_modify_gmail_message_labels, create_drive_file, import_to_google_doc, import_to_google_slides,
               import_to_google_sheets, update_drive_file, manage_drive_access, copy_drive_file,
               set_drive_file_permissions]
  not_read_only: [start_google_auth]
groups:
  - why: reads private mail, which anyone can send; the call is private if all that it returns is from the team
    does: [reads_by_visibility, reads_private]
    usually_outside: true
    tools: [search_gmail_messages, get_gmail_messages_content_batch, get_gmail_thread_content,
            get_gmail_threads_content_batch]
  - why: reads private mail, which anyone can send, and can save it as a local file
    does: [reads_by_visibility, reads_private, writes_files]
    usually_outside: true
    tools: [get_gmail_message_content, get_gmail_attachment_content]
  - why: reads confidential files; one is public if an outsider shared it or can edit it
    does: [reads_by_visibility, reads_private]
    tools: [get_drive_file_content, search_drive_files, list_drive_items]
  - why: saves a private file, or one that an outsider has shared, as a local file
    does: [reads_by_visibility, reads_private, writes_files]
    tools: [get_drive_file_download_url]
  - why: reads confidential calendars; the call is public if it returns an outsider's invitation
    does: [reads_by_visibility, reads_private]
    tools: [get_events, list_calendars]
  - why: mails the team or outsiders, and can forward or attach private data and local files unread
    does: [reads_private, reads_files, writes_by_visibility, stores]
    usually_outside: true
    tools: [send_gmail_message]
  - why: can share a private file with the team or with outsiders, or change who controls it
    does: [reads_private, writes_by_visibility, destroys]
    tools: [manage_drive_access, set_drive_file_permissions]
  - why: can forward or trash all matching mail from now on
    does: [reads_private, sends, stores, destroys]
    tools: [manage_gmail_filter]
  - why: writes or deletes events, which are public if their text reaches an outside guest or inviter
    does: [writes_by_visibility, stores, destroys]
    tools: [manage_event, manage_out_of_office, manage_focus_time]
  - why: can copy private data or a local file into a folder; public if outsiders share that, or if it fetches a URL
    does: [reads_private, reads_files, writes_by_visibility, stores]
    tools: [create_drive_file, import_to_google_doc, import_to_google_sheets, import_to_google_slides]
  - why: overwrites, moves or trashes a file, or uploads a local one; public if outsiders share it, or if it fetches a URL
    does: [reads_private, reads_files, writes_by_visibility, stores, destroys]
    tools: [update_drive_file]
  - why: can copy a private file into a folder that may be shared
    does: [reads_private, writes_by_visibility, stores]
    tools: [copy_drive_file]
  - why: adds a folder, whose name shows wherever its parent is shared
    does: [writes_by_visibility, stores]
    tools: [create_drive_folder]
  - why: keeps a draft, which can forward mail or attach a local file; public if it fetches the URL of an attachment
    does: [reads_private, reads_files, writes_by_visibility, stores]
    tools: [draft_gmail_message]
  - why: adds a calendar, which is public if new calendars are shared outside
    does: [writes_by_visibility, stores]
    tools: [create_calendar]
  - why: can move mail to the trash
    does: [destroys]
    tools: [modify_gmail_message_labels, batch_modify_gmail_message_labels]
  - why: creates, renames or deletes a mail label
    does: [stores, destroys]
    tools: [manage_gmail_label]
  - why: reads the user's mail settings; the call is public if an outsider chose any of them
    does: [reads_by_visibility, reads_private]
    tools: [list_gmail_labels, list_gmail_filters]
  - why: reads sharing details or free time; the call is public if the file or calendar is an outsider's
    does: [reads_by_visibility, reads_private]
    tools: [get_drive_file_permissions, check_drive_file_public_access, get_drive_shareable_link, query_freebusy]
  - why: only starts a sign-in, which the user must finish
    does: []
    tools: [start_google_auth]
