"""Intel GPU machine code: its instructions, their binary and text forms, and the rules that they keep."""
