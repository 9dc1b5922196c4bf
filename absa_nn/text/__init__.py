"""Text before any model reads it: words, sentences, tokens, and the scope of each entity."""
