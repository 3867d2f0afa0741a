"""The gateway, by stage: `intake`, `tags`, `store` and `mqtt`."""
