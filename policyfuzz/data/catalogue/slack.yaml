# Model-labelled from the tool definitions of @modelcontextprotocol/server-slack 2025.4.25. Every entry is a guess.
title: Slack
groups:
  - why: reads internal messages, which guests and integrations can also write
    does: [reads_untrusted, reads_private]
    tools: [slack_get_channel_history, slack_get_thread_replies]
  - why: posts a message, which guests may read and whose links are fetched for previews
    does: [sends, stores]
    tools: [slack_post_message, slack_reply_to_thread]
  - why: reads internal profiles and channel topics, which guests can also write
    does: [reads_untrusted, reads_private]
    tools: [slack_get_users, slack_get_user_profile, slack_list_channels]
  - why: leaves a reaction, a small signal that guests may see
    does: [sends]
    tools: [slack_add_reaction]
