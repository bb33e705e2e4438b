"""Episodes as arrays: the recorder and the trajectory file format."""
