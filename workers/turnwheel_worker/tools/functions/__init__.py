"""Tools that are Python functions: typed by their signature, or declared with a schema at run time."""
