"""Corpora: texts and bag-of-words files, read into counts of words by document."""
