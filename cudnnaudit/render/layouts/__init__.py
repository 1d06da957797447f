"""Each turns one kind of result into a page."""
