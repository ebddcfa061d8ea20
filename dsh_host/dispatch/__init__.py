"""From a batch of calls to their results: the pipeline's stages and the scheduler."""
