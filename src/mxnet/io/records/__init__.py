"""The iterators over image records: which to read, how to change them, and on which threads."""
