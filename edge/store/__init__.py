"""What the gateway keeps on disk: its state, its outbox and recorded samples."""
