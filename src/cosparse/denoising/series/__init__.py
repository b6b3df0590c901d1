"""Methods for a series over one scene. Their planes have the shape (channels, series, *space)."""
