"""Results for people to read: on a terminal, as Markdown, or as one HTML file."""
