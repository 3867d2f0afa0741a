"""What the gateway keeps on disk: its state and its outbox."""
