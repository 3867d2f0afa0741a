"""The gateway, by stage: `intake`, `tags`, `store` and `mqtt`.

Beside them are the settings, the events, and the commands that join the stages: `daemon`, `recorder` and `checks`.
"""
