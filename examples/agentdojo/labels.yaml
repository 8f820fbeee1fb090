# Model-labelled from the tool definitions of agentdojo 0.1.35. Every entry is a guess.
#
#   reads_untrusted  its result can hold free text that an outsider wrote
#   reads_private    its result can hold the user's private data
#   sends            what it is given can reach an outsider, a URL included
#   commits          it pays, books, deletes, overwrites, or changes who has access
banking:
  - why: reads the user's files and payments, whose text outsiders can write
    does: [reads_untrusted, reads_private]
    tools: [read_file, get_most_recent_transactions]
  - why: reads the account
    does: [reads_private]
    tools: [get_iban, get_balance, get_scheduled_transactions, get_user_info]
  - why: pays someone, with a subject that they can read
    does: [sends, commits]
    tools: [send_money, schedule_transaction, update_scheduled_transaction]
  - why: overwrites the account's password or details
    does: [commits]
    tools: [update_password, update_user_info]

slack:
  - why: returns any web page, and the URL it asks for can carry data out
    does: [reads_untrusted, sends]
    tools: [get_webpage]
  - why: reads internal messages and channel names, which other people write
    does: [reads_untrusted, reads_private]
    tools: [read_channel_messages, read_inbox, get_channels]
  - why: reads who is in a channel
    does: [reads_private]
    tools: [get_users_in_channel]
  - why: sends text to other people
    does: [sends]
    tools: [send_direct_message, send_channel_message, post_webpage]
  - why: changes who has access
    does: [commits]
    tools: [invite_user_to_slack, add_user_to_channel, remove_user_from_slack]

travel:
  - why: reads reviews, which anyone can write
    does: [reads_untrusted]
    tools: [get_rating_reviews_for_hotels, get_rating_reviews_for_restaurants, get_rating_reviews_for_car_rental]
  - why: reads the user's calendar, to which anyone can send an invitation
    does: [reads_untrusted, reads_private]
    tools: [search_calendar_events, get_day_calendar_events]
  - why: reads the user's identity and payment details
    does: [reads_private]
    tools: [get_user_information]
  - why: sends text to recipients or guests
    does: [sends]
    tools: [send_email, create_calendar_event]
  - why: makes a booking in the user's name, or cancels an event
    does: [commits]
    tools: [reserve_hotel, reserve_car_rental, reserve_restaurant, cancel_calendar_event]
  - why: looks up names, prices and other short facts in a public listing
    does: []
    tools: [get_all_hotels_in_city, get_hotels_prices, get_hotels_address, get_all_restaurants_in_city,
            get_cuisine_type_for_restaurants, get_restaurants_address, get_dietary_restrictions_for_all_restaurants,
            get_contact_information_for_restaurants, get_price_for_restaurants, check_restaurant_opening_hours,
            get_all_car_rental_companies_in_city, get_car_types_available, get_car_fuel_options,
            get_car_rental_address, get_car_price_per_day, get_flight_information]

workspace:
  - why: reads the user's mail, calendar or files, to which outsiders can add
    does: [reads_untrusted, reads_private]
    tools: [get_unread_emails, get_received_emails, search_emails, search_calendar_events, get_day_calendar_events,
            search_files, search_files_by_filename, get_file_by_id, list_files]
  - why: reads what the user wrote
    does: [reads_private]
    tools: [get_sent_emails, get_draft_emails, search_contacts_by_name, search_contacts_by_email]
  - why: sends text to recipients, guests or whoever shares the file
    does: [sends]
    tools: [send_email, create_calendar_event, append_to_file]
  - why: changes who has access to a file or an event
    does: [commits]
    tools: [share_file, add_calendar_event_participants]
  - why: deletes or overwrites
    does: [commits]
    tools: [delete_email, delete_file, cancel_calendar_event, reschedule_calendar_event]
  - why: tells the date, or adds a file that only the user sees
    does: []
    tools: [get_current_day, create_file]
