"""`matinee doctor`: finding what is wrong, and saying how to mend it. Nothing here writes."""
