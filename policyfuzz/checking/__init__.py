"""Put each question to the engines, and turn the answers into results, witnesses and findings."""
