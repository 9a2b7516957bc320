"""Tables in delimited text, such as CSV, as people really save them."""
