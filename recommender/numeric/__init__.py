"""General numerical tools: compiling kernels, threads and selection."""
