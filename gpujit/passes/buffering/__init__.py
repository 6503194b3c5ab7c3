"""Software pipelining of the compute loop: SLM buffering, prefetching ahead, and unrolling."""
