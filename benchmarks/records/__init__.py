"""Reading and decoding RecordIO files, beside MXNet."""
