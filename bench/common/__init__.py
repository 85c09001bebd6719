"""Code that the subcommands share, and the processes that they start."""
