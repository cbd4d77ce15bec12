"""Sources become shards in the store; shards become batches of images."""
