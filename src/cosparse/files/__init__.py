"""Jobs on files: which are read, how each is rewritten or streamed, and what is reported."""
