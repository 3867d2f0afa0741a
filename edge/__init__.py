"""The gateway: runtimes, per-tag pipeline, store, MQTT and daemon."""
