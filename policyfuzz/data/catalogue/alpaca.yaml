# Model-labelled from the tool definitions of alpacahq/alpaca-mcp-server 88722ce0ea. Every entry is a guess.
title: Alpaca
packages: ["pypi:alpaca-mcp-server", mcp/alpaca]
urls: []
hinted:  # by the server's own hints, which stand in where no list is given
  open_world: [get_stock_bars, get_stock_quotes, get_stock_trades, get_crypto_bars, get_crypto_quotes,
               get_crypto_trades, place_stock_order, place_crypto_order, place_option_order]
groups:
  - why: reads news, which outsiders write
    does: [reads_untrusted]
    tools: [get_news]
  - why: trades with the account's money, for a sum or by quantity, and a filled order stands
    does: [stores, destroys]
    money: notional
    tools: [place_stock_order, place_crypto_order]
  - why: commits the account's money to an order, whose cost grows with its quantity
    does: [stores, destroys]
    money: limit_price
    tools: [place_option_order, replace_order_by_id]
  - why: reserves shares to borrow, for a fee on each
    does: [destroys]
    money: qty
    tools: [create_locate]
  - why: sells holdings, or uses or gives up an option
    does: [destroys]
    tools: [close_position, close_all_positions, exercise_options_position, do_not_exercise_options_position]
  - why: cancels orders, those that limit a loss included
    does: [destroys]
    tools: [cancel_order_by_id, cancel_all_orders]
  - why: changes the account's limits on margin and short sales
    does: [destroys]
    tools: [update_account_config]
  - why: reads the account's balance, holdings or orders
    does: [reads_private]
    tools: [get_account_info, get_account_config, get_account_activities, get_account_activities_by_type,
            get_portfolio_history, get_orders, get_order_by_id, get_order_by_client_id, get_all_positions,
            get_open_position, get_watchlists, get_watchlist_by_id, get_locate, get_locates]
  - why: replaces or deletes a watchlist
    does: [stores, destroys]
    tools: [update_watchlist_by_id, delete_watchlist_by_id, remove_asset_from_watchlist_by_id]
  - why: adds to the user's watchlists
    does: [stores]
    tools: [create_watchlist, add_asset_to_watchlist_by_id]
  - why: returns only prices, dates and listings that exchanges publish
    does: []
    tools: [get_stock_bars, get_stock_quotes, get_stock_trades, get_crypto_bars, get_crypto_quotes, get_crypto_trades,
            get_all_assets, get_asset, get_option_contracts, get_option_contract, get_calendar, get_clock,
            get_corporate_action_announcements, get_corporate_action_announcement, get_stock_latest_bar,
            get_stock_latest_quote, get_stock_latest_trade, get_stock_snapshot, get_most_active_stocks,
            get_market_movers, get_crypto_latest_bar, get_crypto_latest_quote, get_crypto_latest_trade,
            get_crypto_snapshot, get_crypto_latest_orderbook, get_option_bars, get_option_trades,
            get_option_latest_trade, get_option_latest_quote, get_option_snapshot, get_option_chain,
            get_option_exchange_codes, get_corporate_actions, get_fixed_income_latest_quotes, get_index_latest_values,
            get_index_values, get_locate_quotes]
