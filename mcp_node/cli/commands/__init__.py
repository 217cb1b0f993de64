"""One module for each group in `mesh --help`. A module's docstring is the group's heading."""
