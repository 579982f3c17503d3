"""If-then rules that describe a fitted model, in the user's own feature names and units."""
