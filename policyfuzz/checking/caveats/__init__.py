"""What the proof of a verified rule rests on."""
