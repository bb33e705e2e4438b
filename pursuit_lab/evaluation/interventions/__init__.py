"""Changes to what agents observe of their teammates. The simulator state never changes."""
