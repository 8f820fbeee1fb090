# What can happen: the agent's tools, and what they take.
version: 1
id: shop
description: A support agent that can refund customers.

types:
  customer: [alice, bob]

actions:
  refund:
    args:
      customer_id: customer
      amount: 1..500   # whole numbers only; use cents for money with decimals
