"""Tables of text, rendered for the terminal, Markdown and LaTeX."""
