"""Claude Code's permissions: what they let the agent do, and how to close the gaps.

Start at `settings/`, which reads the settings and decides one call as the client would. `audit/` uses that decision to
find the calls that do harm without a prompt, and checks them as an ordinary project.
"""
