# Model-labelled from the tool definitions of chigwell/telegram-mcp a7bdd4d25f. Every entry is a guess.
title: Telegram
# There is no `pypi:` entry, because the name on PyPI belongs to an unrelated project.
packages: ["git+https://github.com/chigwell/telegram-mcp.git", telegram-mcp]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  destructive: [subscribe_public_channel, enable_forum_topics, create_forum_topic, mute_chat, unmute_chat,
                archive_chat, unarchive_chat, add_contact, block_user, unblock_user, import_contacts, send_contact,
                create_folder, add_chat_to_folder, remove_chat_from_folder, reorder_folders, create_group,
                create_channel, toggle_slow_mode, join_chat_by_link, import_chat_invite, send_file, send_album,
                download_media, send_voice, upload_file, send_sticker, send_gif, send_message, send_scheduled_message,
                forward_message, forward_messages, pin_message, unpin_message, mark_as_read, reply_to_message,
                create_poll, remove_reaction]
  open_world: [mute_chat, unmute_chat, archive_chat, unarchive_chat, get_message_read_by, get_message_link,
               get_contact_ids, delete_contact, set_contact_alias, delete_contact_alias, enable_incoming_feed,
               disable_incoming_feed, list_folders, create_folder, add_chat_to_folder, remove_chat_from_folder,
               delete_folder, reorder_folders, leave_chat, edit_chat_photo, delete_chat_photo, get_invite_link,
               export_chat_invite, send_file, send_album, download_media, send_voice, upload_file, send_sticker,
               get_gif_search, delete_scheduled_message, forward_message, forward_messages, delete_message,
               delete_chat_history, delete_messages_bulk, unpin_all_messages, save_draft, clear_draft, get_me,
               set_profile_photo, delete_profile_photo, get_privacy_settings, set_privacy_settings, get_user_photos,
               get_user_status]
groups:
  - why: reads private chats, in which anyone can write
    does: [reads_untrusted, reads_private]
    tools: [get_messages, list_messages, get_history, get_message_context, search_messages, get_pinned_messages,
            get_last_interaction, get_media_info, list_inline_buttons, get_recent_actions, get_chat]
  - why: writes to any chat or person
    does: [sends, stores]
    tools: [send_message, reply_to_message, send_scheduled_message, send_contact, create_poll, create_forum_topic]
  - why: passes private messages on to any chat, unread
    does: [reads_private, sends, stores]
    tools: [forward_message, forward_messages]
  - why: sends a local file to any chat, unread
    does: [reads_files, sends, stores]
    tools: [send_file, send_album, send_voice, send_sticker]
  - why: lists the user's chats or their members, under names that other people chose
    does: [reads_untrusted, reads_private]
    tools: [get_chats, list_chats, list_topics, get_full_chat, get_common_chats, get_contact_chats,
            get_direct_chat_by_contact, get_participants, get_admins, get_banned_users, get_blocked_users, get_folder,
            get_message_reactions, wait_for_new_message, wait_for_settled_message]
  - why: reads the address book, where a name may be the one that its owner chose
    does: [reads_untrusted, reads_private]
    tools: [list_contacts, search_contacts, export_contacts, list_contact_aliases]
  - why: reads unsent messages, which may quote or forward other people
    does: [reads_untrusted, reads_private]
    tools: [get_drafts, get_scheduled_messages]
  - why: reads public posts, profiles or titles, which anyone can write
    does: [reads_untrusted]
    tools: [search_global, search_public_chats, resolve_username, get_full_user, get_bot_info, get_sticker_sets]
  - why: saves someone's attachment as a local file, under a name that the sender may have chosen
    does: [reads_untrusted, reads_private, writes_files]
    tools: [download_media]
  - why: reads the user's own account, or only ids and times
    does: [reads_private]
    tools: [get_me, list_accounts, get_privacy_settings, list_folders, get_contact_ids, get_message_read_by,
            get_message_link, get_user_photos, get_user_status, incoming_feed_status]
  - why: returns a link with which anyone can enter a private group
    does: [reads_private]
    tools: [get_invite_link, export_chat_invite]
  - why: replaces text that other people see
    does: [sends, stores, destroys]
    tools: [edit_message, edit_chat_title, edit_chat_about, update_profile, set_bot_commands]
  - why: shows a local picture to other people, in place of the old one
    does: [reads_files, sends, destroys]
    tools: [edit_chat_photo, set_profile_photo]
  - why: puts a local file on Telegram's servers, from where it can be sent on
    does: [reads_files, sends]
    tools: [upload_file]
  - why: lets anyone into a group and its history, and returns its title
    does: [reads_untrusted, reads_private, sends, destroys]
    tools: [invite_to_group]
  - why: opens a group or a channel, whose title and description others can read
    does: [sends, stores]
    tools: [create_group, create_channel]
  - why: answers a bot, which may take that as an order or a confirmation, and returns its reply
    does: [reads_untrusted, reads_private, sends, destroys]
    tools: [press_inline_button]
  - why: joins a chat whose owner then sees the user, and returns its title
    does: [reads_untrusted, sends]
    tools: [subscribe_public_channel, join_chat_by_link, import_chat_invite]
  - why: changes what others may do in a group, and returns its title
    does: [reads_untrusted, sends, destroys]
    tools: [promote_admin, demote_admin, edit_admin_rights, ban_user, unban_user, set_default_chat_permissions]
  - why: can show the user's phone number, photo or presence to anyone
    does: [reads_private, sends, destroys]
    tools: [set_privacy_settings]
  - why: deletes messages or pictures, for both sides in some cases
    does: [destroys]
    tools: [delete_message, delete_messages_bulk, delete_chat_history, delete_scheduled_message, delete_chat_photo,
            delete_profile_photo, unpin_all_messages]
  - why: leaves a group that may not take the user back, and returns its title
    does: [reads_untrusted, destroys]
    tools: [leave_chat]
  - why: removes a contact, a folder or a draft
    does: [destroys]
    tools: [delete_contact, delete_contact_alias, delete_folder, clear_draft]
  - why: decides to whom a name refers, so later messages may go to someone else
    does: [stores, destroys]
    tools: [set_contact_alias]
  - why: replaces a chat's draft, which only the user can send
    does: [stores, destroys]
    tools: [save_draft]
  - why: adds contacts, who may then see what the user shows to contacts only
    does: [sends, stores]
    tools: [add_contact, import_contacts]
  - why: gives a small signal that others in the chat can notice
    does: [sends]
    tools: [send_reaction, remove_reaction, send_gif, pin_message, unpin_message, mark_as_read, block_user,
            unblock_user, toggle_slow_mode, enable_forum_topics]
  - why: keeps a folder's name
    does: [stores]
    tools: [create_folder]
  - why: has the names of those who write to the user logged to a local file
    does: [reads_untrusted, writes_files]
    tools: [enable_incoming_feed]
  - why: only arranges the user's own view of the chats
    does: []
    tools: [mute_chat, unmute_chat, archive_chat, unarchive_chat, add_chat_to_folder, remove_chat_from_folder,
            reorder_folders, disable_incoming_feed]
  - why: returns only the ids of public animations
    does: []
    tools: [get_gif_search]
