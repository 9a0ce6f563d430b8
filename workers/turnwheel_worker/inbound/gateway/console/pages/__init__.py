"""The routes behind the sign-in."""
