"""The overwrite guard, and the two kinds of directory that it protects."""
