"""`matinee doctor`: finding what is wrong, and saying how to fix it. Nothing here writes."""
