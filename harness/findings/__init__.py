"""The known faults of oneDNN's, as data, and the means to tell whether a failure is one of them.

`catalog` reads the files in `data/` and users' own, `recognise` applies their rules, and `page` prints them.
"""
