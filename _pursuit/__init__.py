"""Utilities that the packages share. They are private, and may change in any release."""
