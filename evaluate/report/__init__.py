"""Reports on run folders: their figures, as tables, a plot and a page."""
