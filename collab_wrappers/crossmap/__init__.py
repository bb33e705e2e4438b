"""Cross mapping on plain arrays: embeddings, nearest neighbours and skill."""
