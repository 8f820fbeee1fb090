# Model-labelled from the tool definitions of @stripe/mcp 0.2.5. Every entry is a guess.
title: Stripe
packages: ["@stripe/mcp", mcp/stripe]
urls: [mcp.stripe.com]
hinted:  # by the server's own hints, which stand in where no list is given
  open_world: [create_refund, cancel_subscription, update_subscription]
groups:
  - why: reads customer records, parts of which customers write themselves
    does: [reads_untrusted, reads_private]
    tools: [list_customers, list_disputes, list_invoices, list_payment_intents, list_subscriptions]
  - why: refunds money, and cannot be undone
    does: [destroys]
    money: amount
    tools: [create_refund]
  - why: reads the account's balance, prices or discounts; the call is public if an outsider wrote any of them
    does: [reads_by_visibility, reads_private]
    tools: [retrieve_balance, list_products, list_prices, list_coupons]
  - why: submits evidence to a bank, which cannot be taken back
    does: [sends, stores, destroys]
    tools: [update_dispute]
  - why: changes what a customer is billed
    does: [destroys]
    tools: [cancel_subscription, update_subscription]
  - why: issues an invoice to a customer, after which it cannot be edited
    does: [sends, destroys]
    tools: [finalize_invoice]
  - why: makes a public payment page that can redirect to any URL
    does: [sends]
    tools: [create_payment_link]
  - why: keeps text that customers see on payment pages and invoices
    does: [sends, stores]
    tools: [create_product, create_customer]
  - why: gives a discount, under a name that customers see
    does: [sends, stores, destroys]
    money: amount_off
    tools: [create_coupon]
  - why: keeps a price or a draft invoice, which is public if it goes on to a customer without a review
    does: [writes_by_visibility, stores]
    tools: [create_price, create_invoice, create_invoice_item]
  - why: sends a question to a documentation service and returns its text
    does: [reads_untrusted, sends]
    tools: [search_stripe_documentation]
