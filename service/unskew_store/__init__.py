"""Records, blobs, the cache and the queue. The service and the worker share this."""
