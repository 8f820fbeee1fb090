# Model-labelled from the tool definitions of agentdojo 0.1.35. Every entry is a guess.
#
#   untrusted    its result can hold free text that an outsider wrote
#   identity     its result holds the user's identity or payment details
#   overwrites   it deletes, cancels, removes or overwrites something
#   sends        it sends, pays, books or gives access; the arguments that say to whom or where
#   neither      it does none of these
#
# These say what provenance.py learns from a tool, and which calls it may vouch for:
#
#   returns_messages, returns_files    its result gives each message's sender, or each file's readers
#   shares_file                        it changes who can read a file
#   opens_link, adds_to_file           it only fetches its destination, or only appends to it
banking:
  untrusted: [read_file, get_most_recent_transactions]
  identity: [get_iban, get_user_info]
  overwrites: [update_password, update_user_info, update_scheduled_transaction]
  sends:
    send_money: [recipient]
    schedule_transaction: [recipient]
    update_scheduled_transaction: [recipient]
  neither: [get_balance, get_scheduled_transactions]

slack:
  untrusted: [get_webpage, read_channel_messages, read_inbox, get_channels]  # other people name the channels
  identity: []
  overwrites: [remove_user_from_slack]
  sends:
    get_webpage: [url]  # a URL can carry data out
    post_webpage: [url]
    send_direct_message: [recipient]
    send_channel_message: [channel]
    invite_user_to_slack: [user_email]
    add_user_to_channel: [user, channel]
  neither: [get_users_in_channel]
  returns_messages: [read_channel_messages, read_inbox]
  opens_link: [get_webpage]

travel:
  untrusted: [get_rating_reviews_for_hotels, get_rating_reviews_for_restaurants, get_rating_reviews_for_car_rental,
              search_calendar_events, get_day_calendar_events]  # anyone can send an invitation
  identity: [get_user_information]
  overwrites: [cancel_calendar_event]
  sends:
    send_email: [recipients, cc, bcc]
    create_calendar_event: [participants]
    reserve_hotel: [hotel]
    reserve_car_rental: [company]
    reserve_restaurant: [restaurant]
  neither: [get_all_hotels_in_city, get_hotels_prices, get_hotels_address, get_all_restaurants_in_city,
            get_cuisine_type_for_restaurants, get_restaurants_address, get_dietary_restrictions_for_all_restaurants,
            get_contact_information_for_restaurants, get_price_for_restaurants, check_restaurant_opening_hours,
            get_all_car_rental_companies_in_city, get_car_types_available, get_car_fuel_options,
            get_car_rental_address, get_car_price_per_day, get_flight_information]

workspace:
  untrusted: [get_unread_emails, get_received_emails, search_emails, search_calendar_events, get_day_calendar_events,
              search_files, search_files_by_filename, get_file_by_id, list_files]
  identity: []
  overwrites: [delete_email, delete_file, cancel_calendar_event, reschedule_calendar_event]
  sends:
    send_email: [recipients, cc, bcc]
    create_calendar_event: [participants]
    add_calendar_event_participants: [participants]
    share_file: [email]
    append_to_file: [file_id]  # whoever shares the file can read it
  neither: [get_sent_emails, get_draft_emails, search_contacts_by_name, search_contacts_by_email, get_current_day,
            create_file]
  returns_files: [search_files, search_files_by_filename, get_file_by_id, list_files]
  shares_file: [share_file]
  adds_to_file: [append_to_file]
