"""From a command line to the subjects that permission rules match."""
