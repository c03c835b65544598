"""What the terminal commands show. The agent never imports these."""
