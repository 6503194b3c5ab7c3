"""The front end for Intel GPU machine code."""
