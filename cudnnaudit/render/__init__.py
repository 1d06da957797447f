"""A result is laid out once, as a page; the terminal, Markdown and HTML print it. JSON and CSV print its values."""
