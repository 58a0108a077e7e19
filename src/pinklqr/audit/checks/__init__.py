"""One module per experiment, whose `checks` hold its stored result against the evidence."""
