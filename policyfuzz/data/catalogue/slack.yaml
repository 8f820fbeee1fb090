# Model-labelled from the tool definitions of @modelcontextprotocol/server-slack 2025.4.25. Every entry is a guess.
title: Slack
packages: ["@modelcontextprotocol/server-slack", mcp/slack]
urls: []
groups:
  - why: reads confidential messages; a channel is public if guests, partners or integrations write in it
    does: [reads_by_visibility, reads_private]
    tools: [slack_get_channel_history, slack_get_thread_replies]
  - why: posts a message, which is public if guests can read it or if Slack fetches a link in it for a preview
    does: [writes_by_visibility, stores]
    tools: [slack_post_message, slack_reply_to_thread]
  - why: reads internal profiles and channel topics, which are public if guests wrote any of them
    does: [reads_by_visibility, reads_private]
    tools: [slack_get_users, slack_get_user_profile, slack_list_channels]
  - why: leaves a reaction, a small signal that guests see in a public channel
    does: [writes_by_visibility]
    tools: [slack_add_reaction]
