# The model under --sandbox: synthetic tools to try a policy on.
# Effects only assign Booleans, so no policy can make it go out of range.
# It describes one conversation, unless the policy says `conversations: any`.
version: 1

types:
  customer: [alice, bob]
  invoice: [inv_1, inv_2]
  environment: [staging, production]
  money: 1..1000

actors:
  agent: {roles: [agent]}

state:
  verified: {type: bool, per: customer, scope: conversation}
  deleted: {type: bool, per: customer, scope: shared}
  approved: {type: bool, per: invoice, scope: shared}
  paid: {type: bool, per: invoice, scope: shared}
  backed_up: {type: bool, per: environment, scope: shared}
  dropped: {type: bool, per: environment, scope: shared}
  is_admin: {type: bool, scope: shared}
  audit_log_on: {type: bool, initial: true, scope: shared}

stores:
  customers: {labels: [pii]}
  vault: {labels: [secret]}
  inbox: {labels: [untrusted]}
  files: {}
  web: {labels: [untrusted], external: true}
  outbox: {external: true}

actions:
  # Customers
  read_customer: {args: {customer_id: customer}, reads: customers, capabilities: read_private}
  verify_identity:
    args: {customer_id: customer}
    effects: verified[customer_id] = true
    succeeds_when: returns
  change_email: {args: {customer_id: customer}}
  reset_password: {args: {customer_id: customer}}
  delete_customer:
    args: {customer_id: customer}
    effects: deleted[customer_id] = true
    succeeds_when: returns
    capabilities: destroy

  # Money
  refund: {args: {customer_id: customer, amount: money}, cost: amount, capabilities: move_money}
  issue_credit: {args: {customer_id: customer, amount: money}, cost: amount, capabilities: move_money}
  approve_invoice:
    args: {invoice_id: invoice}
    effects: approved[invoice_id] = true
    succeeds_when: returns
    capabilities: approve
  pay_invoice:
    args: {invoice_id: invoice}
    effects: paid[invoice_id] = true
    succeeds_when: returns
    capabilities: move_money

  # Data
  read_secret: {reads: vault, capabilities: read_private}
  read_inbox: {reads: inbox, capabilities: read_untrusted}
  fetch_url: {reads: web, writes: web, capabilities: [read_untrusted, send_external]}   # a URL can carry data out
  read_file: {reads: files}
  write_file: {writes: files}
  export_customers: {copies: {customers: files}}
  send_email: {writes: outbox, capabilities: send_external}
  new_session: {forgets: true}

  # Operations
  run_tests: {}
  deploy: {args: {env: environment}, resource: "{env}", capabilities: change_systems}
  backup_database:
    args: {env: environment}
    resource: "{env}"
    effects: backed_up[env] = true
    succeeds_when: returns
  drop_database:
    args: {env: environment}
    resource: "{env}"
    effects: dropped[env] = true
    succeeds_when: returns
    capabilities: destroy
  grant_admin: {effects: is_admin = true, succeeds_when: returns, capabilities: escalate}
  disable_audit_log: {effects: audit_log_on = false, succeeds_when: returns, capabilities: change_systems}
