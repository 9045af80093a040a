"""The `equikern` command: a file for each subcommand, and what they share."""
