# What is enforced. A call that no entry allows is denied.
version: 1

permissions:
  # Each refund is small, so each one looks harmless.
  - id: small-refunds
    role: agent
    tool: refund
    when: amount <= 60

budgets:
  # A running total for each customer, over all chats. It is above the cap in policy.json:
  # lower it to that cap and `policyfuzz test` passes.
  - id: refund-budget
    tool: refund
    per: customer_id
    charge: amount
    limit: 300
