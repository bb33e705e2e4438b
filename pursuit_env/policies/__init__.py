"""The policy interface, its adapters and resolver, and the scripted prey."""
