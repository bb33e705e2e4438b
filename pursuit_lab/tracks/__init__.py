"""`pursuit-collab score`: scoring of recorded trajectories and third-party tracks."""
