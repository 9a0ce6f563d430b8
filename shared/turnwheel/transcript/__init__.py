"""What was said in a session: its typed entries, and the words that turnwheel itself says to a model."""
