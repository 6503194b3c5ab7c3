"""The real oneDNN library, through ctypes."""
