# What can happen: the agent's tools, and what they take.
version: 1
id: shop
description: A support agent that can refund customers.

# Any number of chats run at once, and a verdict covers them all.
conversations: any

types:
  customer: [alice, bob]

actions:
  refund:
    args:
      customer_id: customer
      amount: 1..500   # whole numbers only; use cents for money with decimals
