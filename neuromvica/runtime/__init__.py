"""Where work is done and where its arrays are kept: threads, clusters, memory and disk."""
