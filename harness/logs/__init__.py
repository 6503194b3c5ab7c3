"""Reading the developer logs of oneDNN."""
