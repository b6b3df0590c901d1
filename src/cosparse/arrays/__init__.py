"""Users' arrays: the roles of their axes, their labels, gaps, repeats, mosaics and patches."""
