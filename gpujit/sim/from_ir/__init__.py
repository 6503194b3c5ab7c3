"""The front end for IR of any stage."""
